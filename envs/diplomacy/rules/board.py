"""The standard map.

A *province* is a three-letter name. A *location* is where a unit stands: its province, with the coast
added for a fleet in one of the three provinces that have two (`STP/SC`).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

HOMES: dict[str, tuple[str, ...]] = {
    "AUSTRIA": ("BUD", "TRI", "VIE"),
    "ENGLAND": ("EDI", "LON", "LVP"),
    "FRANCE": ("BRE", "MAR", "PAR"),
    "GERMANY": ("BER", "KIE", "MUN"),
    "ITALY": ("NAP", "ROM", "VEN"),
    "RUSSIA": ("MOS", "SEV", "STP", "WAR"),
    "TURKEY": ("ANK", "CON", "SMY"),
}
POWERS = tuple(HOMES)
_NEUTRAL_CENTERS = ("BEL", "BUL", "DEN", "GRE", "HOL", "NWY", "POR", "RUM", "SER", "SPA", "SWE", "TUN")
CENTERS = frozenset(_NEUTRAL_CENTERS).union(*HOMES.values())
SOLO_CENTERS = 18
FIRST_YEAR = 1901
SEASONS = {"S": "Spring", "F": "Autumn", "W": "Winter"}
# Every other home centre starts with an army.
OPENING_FLEETS = ("ANK", "BRE", "EDI", "KIE", "LON", "NAP", "SEV", "STP/SC", "TRI")

COASTS: dict[str, tuple[str, ...]] = {
    "BUL": ("BUL/EC", "BUL/SC"),
    "SPA": ("SPA/NC", "SPA/SC"),
    "STP": ("STP/NC", "STP/SC"),
}

_NAMES = """
    ADR Adriatic Sea, AEG Aegean Sea, ALB Albania, ANK Ankara, APU Apulia, ARM Armenia, BAL Baltic Sea,
    BAR Barents Sea, BEL Belgium, BER Berlin, BLA Black Sea, BOH Bohemia, BOT Gulf of Bothnia, BRE Brest,
    BUD Budapest, BUL Bulgaria, BUR Burgundy, CLY Clyde, CON Constantinople, DEN Denmark,
    EAS Eastern Mediterranean, EDI Edinburgh, ENG English Channel, FIN Finland, GAL Galicia, GAS Gascony,
    GRE Greece, HEL Helgoland Bight, HOL Holland, ION Ionian Sea, IRI Irish Sea, KIE Kiel, LON London,
    LVN Livonia, LVP Liverpool, LYO Gulf of Lyon, MAO Mid-Atlantic Ocean, MAR Marseilles, MOS Moscow,
    MUN Munich, NAF North Africa, NAO North Atlantic Ocean, NAP Naples, NTH North Sea, NWG Norwegian Sea,
    NWY Norway, PAR Paris, PIC Picardy, PIE Piedmont, POR Portugal, PRU Prussia, ROM Rome, RUH Ruhr,
    RUM Rumania, SER Serbia, SEV Sevastopol, SIL Silesia, SKA Skagerrak, SMY Smyrna, SPA Spain,
    STP St Petersburg, SWE Sweden, SYR Syria, TRI Trieste, TUN Tunis, TUS Tuscany, TYR Tyrolia,
    TYS Tyrrhenian Sea, UKR Ukraine, VEN Venice, VIE Vienna, WAL Wales, WAR Warsaw,
    WES Western Mediterranean, YOR Yorkshire
"""
NAMES: dict[str, str] = {entry[:3]: entry[4:] for entry in map(str.strip, _NAMES.split(","))}
LOCATIONS = frozenset(NAMES).union(*COASTS.values())

# Each border is written once. Armies and fleets alike can walk along a shoreline.
_SHORELINES = (
    "CLY EDI YOR LON WAL LVP CLY",
    "STP/NC NWY SWE FIN STP/SC LVN PRU BER KIE HOL BEL PIC BRE GAS SPA/NC POR SPA/SC MAR",
    "MAR PIE TUS ROM NAP APU VEN TRI ALB GRE BUL/SC CON BUL/EC RUM SEV ARM ANK CON SMY SYR",
    "SWE DEN KIE",
    "NAF TUN",
)
_BY_SEA = {
    "BAR": "STP/NC NWY NWG",
    "NWG": "NWY EDI CLY NAO NTH",
    "NAO": "CLY LVP IRI MAO",
    "IRI": "LVP WAL ENG MAO",
    "NTH": "EDI YOR LON BEL HOL DEN NWY ENG HEL SKA",
    "HEL": "HOL KIE DEN",
    "SKA": "NWY SWE DEN",
    "BAL": "SWE DEN KIE BER PRU LVN BOT",
    "BOT": "SWE FIN STP/SC LVN",
    "ENG": "WAL LON BEL PIC BRE MAO",
    "MAO": "BRE GAS SPA/NC POR SPA/SC NAF WES",
    "WES": "SPA/SC NAF TUN LYO TYS",
    "LYO": "SPA/SC MAR PIE TUS TYS",
    "TYS": "TUS ROM NAP TUN ION",
    "ION": "TUN NAP APU ALB GRE ADR AEG EAS",
    "ADR": "APU VEN TRI ALB",
    "AEG": "GRE BUL/SC CON SMY EAS",
    "EAS": "SMY SYR",
    "BLA": "CON BUL/EC RUM SEV ARM ANK",
}
_OVERLAND = {
    "LVP": "EDI YOR",
    "WAL": "YOR",
    "FIN": "NWY",
    "PAR": "BRE PIC GAS BUR",
    "GAS": "MAR",
    "BUR": "GAS MAR PIC BEL RUH MUN",
    "RUH": "BEL HOL KIE MUN",
    "MUN": "KIE BER SIL BOH TYR",
    "SIL": "BER PRU WAR GAL BOH",
    "WAR": "PRU LVN MOS UKR GAL",
    "MOS": "LVN STP SEV UKR",
    "UKR": "SEV RUM GAL",
    "GAL": "RUM BUD VIE BOH",
    "TYR": "BOH VIE TRI VEN PIE",
    "VIE": "BOH BUD TRI",
    "BUD": "RUM SER TRI",
    "SER": "TRI ALB GRE BUL RUM",
    "VEN": "PIE TUS ROM",
    "ROM": "APU",
    "SMY": "ANK ARM",
    "SYR": "ARM",
}
SEAS = frozenset(_BY_SEA)


def province_of(location: str) -> str:
    return location.partition("/")[0]


def _spokes(hubs: dict[str, str]) -> Iterator[tuple[str, str]]:
    return ((hub, other) for hub, others in hubs.items() for other in others.split())


def _both_ways(borders: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    graph = defaultdict(set)
    for one, other in borders:
        graph[one].add(other)
        graph[other].add(one)
    return {place: tuple(sorted(graph[place])) for place in sorted(graph)}


def _without_coasts(borders: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(province_of(one), province_of(other)) for one, other in borders]


_SHORE = [border for line in _SHORELINES for border in pairwise(line.split())]
_ARMY_BORDERS = [*_without_coasts(_SHORE), *_spokes(_OVERLAND)]
_FLEET_BORDERS = [*_SHORE, *_spokes(_BY_SEA)]
_MOVES = {"A": _both_ways(_ARMY_BORDERS), "F": _both_ways(_FLEET_BORDERS)}

# The provinces that touch each province, whatever can cross the border.
BORDERS = _both_ways(_without_coasts(_ARMY_BORDERS + _FLEET_BORDERS))


def neighbours(kind: str, location: str) -> tuple[str, ...]:
    """The locations one move away, sorted; none where such a unit cannot stand."""
    return _MOVES[kind].get(location, ())


def locations(kind: str) -> tuple[str, ...]:
    """Every location at which an army ("A") or a fleet ("F") can stand, sorted."""
    return tuple(_MOVES[kind])


def distances(sources: Iterable[str]) -> dict[str, int]:
    """Steps from the nearest source to every province, over land and sea alike."""
    steps = dict.fromkeys(sources, 0)
    queue = list(steps)
    for province in queue:
        for other in BORDERS[province]:
            if other not in steps:
                steps[other] = steps[province] + 1
                queue.append(other)
    return steps
