"""Running games: the arena, and the rooms that it is assembled from."""
