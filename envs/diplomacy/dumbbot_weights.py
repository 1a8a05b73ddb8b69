"""DumbBot's weights, which the bot and the search's model of it share."""

# By season: the weights of attack and defence, and of a centre's pull from 0 to 9 moves away.
ATTACK_AND_DEFENCE = {"S": (700, 300), "F": (600, 400), "W": (700, 300)}
_FAR_WEIGHTS = (30, 10, 6, 5, 4, 3, 2, 1)
PROXIMITY_WEIGHTS = {
    "S": (100, 1000, *_FAR_WEIGHTS),
    "F": (1000, 100, *_FAR_WEIGHTS),
    "W": (1000, 100, *_FAR_WEIGHTS),
}
LOCAL_WEIGHT = 1000
SPREAD = 5
