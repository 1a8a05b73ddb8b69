"""The names that models give to provinces."""

from collections.abc import Iterator

from envs.diplomacy.rules.board import NAMES

_ALIASES = {
    "ADR": "adriatic",
    "AEG": "aegean",
    "BAL": "baltic",
    "BAR": "barents",
    "BLA": "black, bls",
    "BOT": "bothnia, gulf of bothnia, gob",
    "BUR": "burg",
    "CON": "const, istanbul",
    "EAS": "eastern med, east med, e med, east mediterranean, eastern mediterranean sea, emed, ems, eme",
    "EDI": "edin, edinborough",
    "ENG": "channel, eng channel, ech, ench, engl",
    "HEL": "helgoland, heligoland, helgoland bight, heligoland bight",
    "HOL": "netherlands",
    "ION": "ionian",
    "IRI": "irish, irs",
    "LVN": "lvo, lva",
    "LVP": "lpl, lvpl",
    "LYO": "gulf of lyon, gulf of lyons, gulf of lion, lyon, lyons, gol",
    "MAO": "mid atlantic, mid atlantic ocean, mid atl, mid, mat",
    "MAR": "marseille, mars",
    "NAF": "n africa",
    "NAO": "north atlantic, north atlantic ocean, n atlantic, nat",
    "NTH": "n sea, nts",
    "NWG": "norwegian, nrg, nws",
    "NWY": "nry",
    "POR": "port",
    "RUM": "romania, rumania",
    "SEV": "sevastapol, sebastopol",
    "STP": "st petersburg, saint petersburg, petersburg, st pete, st p",
    "TUN": "tunis, tunisia",
    "TYR": "tyrol, tirol, trl, tyl",
    "TYS": "tyrrhenian, tyrrhenian sea, tyn, tyh",
    "WES": "western med, west med, w med, west mediterranean, western mediterranean sea, wmed, wms, wme",
    "YOR": "york",
}
_SHORTEST_GUESSED = 6  # shorter names are one letter away from too many English words
_SHORTEST_START = 4
_ENGLISH_STARTS = "bare both cons constant iris live liver nether pete peter pied roman serb swede wars"

PLACES: dict[str, tuple[str, ...]] = {
    **{
        name.strip().lower(): (province,)
        for province, full_name in NAMES.items()
        for name in [province, full_name, *_ALIASES.get(province, province).split(",")]
    },
    "liv": ("LVP", "LVN"),
    "nor": ("NWY", "NTH", "NWG"),
    "roma": ("ROM", "RUM"),
    "ns": ("NTH", "NWG"),
    "bs": ("BAL", "BAR", "BLA"),
    "ts": ("TYS",),
    "wm": ("WES",),
    "hb": ("HEL",),
}
"""Each lower-case name, with every province that it may mean."""


def _starts() -> dict[str, tuple[str, ...]]:
    found: dict[str, set[str]] = {}
    for name, provinces in PLACES.items():
        for end in range(_SHORTEST_START, len(name) if name.isalpha() else 0):
            found.setdefault(name[:end], set()).update(provinces)
    return {start: tuple(sorted(found[start])) for start in found if start not in _ENGLISH_STARTS.split()}


STARTS = _starts()
"""The start of each one-word name, such as "sile", with every province that it may mean."""


def _near(word: str) -> Iterator[str]:
    """The word, and the word less any letter but its first. Two words one slip apart share one of these."""
    return (word[:gap] + word[gap + 1 :] for gap in range(1, len(word) + 1))


_NEAR_NAMES = {
    near: provinces
    for name, provinces in PLACES.items()
    if name.isalpha() and len(name) >= _SHORTEST_GUESSED
    for near in _near(name)
}
_LONGEST_GUESSED = max(map(len, _NEAR_NAMES)) + 1


def misspelt_place(word: str) -> tuple[str, ...]:
    """What a lower-case word means if it is a long name with one slip in it; otherwise nothing."""
    if not _SHORTEST_GUESSED <= len(word) <= _LONGEST_GUESSED:
        return ()
    return next((_NEAR_NAMES[near] for near in _near(word) if near in _NEAR_NAMES), ())
