"""A battle in words, for prompts and pages: the log as short sentences, and the names of what lasts."""

from collections.abc import Iterable, Mapping

from envs.pokemon.protocol import Line, bare, parse_condition, parse_details

STATUSES = {
    "brn": "burned",
    "par": "paralysed",
    "slp": "asleep",
    "frz": "frozen",
    "psn": "poisoned",
    "tox": "badly poisoned",
}
_WEATHERS = {"SunnyDay": "Sun", "RainDance": "Rain", "Snowscape": "Snow"}
_CAUSES = {"brn": "burn", "par": "paralysis", "slp": "sleep", "frz": "freeze", "psn": "poison", "tox": "poison"}
_SENTENCES = {
    "move": "{who} used {what}",
    "faint": "{who} fainted",
    "cant": "{who} could not move ({what})",
    "replace": "{who} was in disguise",
    "-terastallize": "{who} became Tera {what}",
    "-curestatus": "{who} recovered from {what}",
    "-immune": "{who} is immune",
    "-item": "{who} has {what}",
    "-enditem": "{who} lost {what}",
    "-ability": "{who} has {what}",
    "-activate": "{who}: {what}",
    "-prepare": "{who} is charging {what}",
    "-mustrecharge": "{who} must recharge",
    "-start": "{who}: {what} began",
    "-end": "{who}: {what} ended",
    "-sidestart": "{what} set on {owner} side",
    "-sideend": "{what} left {owner} side",
}
# These tell how the move before them went.
_REMARKS = {
    "-supereffective": "super effective",
    "-resisted": "resisted",
    "-crit": "critical hit",
    "-miss": "missed",
    "-fail": "failed",
}


def percent(health: float) -> int:
    """A share of health in percent, as the simulator rounds it: 0 and 100 only when exact."""
    return int(health) * 100 if health in (0, 1) else min(99, -int(-round(health * 100, 6) // 1))


def weather_name(weather: str) -> str:
    return _WEATHERS.get(weather, weather)


def boost_names(boosts: Mapping[str, int]) -> list[str]:
    return [f"{stat} {stage:+}" for stat, stage in boosts.items() if stage]


def condition_names(conditions: Mapping[str, int]) -> list[str]:
    return [name if layers == 1 else f"{name} x{layers}" for name, layers in conditions.items()]


def describe(lines: Iterable[Line], owners: Mapping[str, str]) -> list[str]:
    """A sentence for each action, with what came of it. `owners` are possessives by seat, such as "your"."""
    sentences: list[list[str]] = []
    for line in lines:
        if "silent" in line.tags or not (clause := _REMARKS.get(line.kind) or _clause(line, owners)):
            if line.kind == "upkeep":
                sentences.append([])
            continue
        if (cause := bare(line.tags.get("from", ""))) and cause != "lockedmove":
            clause += f" ({_CAUSES.get(cause, cause)})"
        if not sentences or line.kind in ("move", "switch", "drag", "cant", "-terastallize"):
            sentences.append([])
        if line.kind == "-damage" and "from" not in line.tags and sentences[-1]:
            # Of several hits, only where the last one left it.
            start = clause.rpartition(" ")[0]
            sentences[-1] = [said for said in sentences[-1] if said.rpartition(" ")[0] != start]
        if clause not in sentences[-1]:
            sentences[-1].append(clause)
    return [", ".join(clauses) for clauses in sentences if clauses]


def _clause(line: Line, owners: Mapping[str, str]) -> str:
    first, second, third = (*line.args, "", "", "")[:3]
    owner = owners.get(first[:2], "")
    who, what = f"{owner} {bare(first)}", bare(second)
    match line.kind:
        case "switch" | "drag":
            return f"{who} {'came' if line.kind == 'switch' else 'was dragged'} in"
        case "-damage" | "-heal" | "-sethp":
            health = percent(parse_condition(second)[0])
            if health or "from" in line.tags:
                return f"{who} {'healed to' if line.kind == '-heal' else 'at'} {health}%"
        case "-status":
            return f"{who} is {STATUSES.get(second, second)}"
        case "-boost" | "-unboost" if third != "0":
            return f"{who} {second} {'+' if line.kind == '-boost' else '-'}{third}"
        case "-setboost":
            return f"{who} {second} set to {third}"
        case "-clearallboost":
            return "all boosts were reset"
        case "detailschange" | "-formechange" | "-transform":
            return f"{who} became {parse_details(what)[0]}"
        case "-start" if second == "typechange" and third:
            return f"{who} became {third}"
        case "-weather" if "upkeep" not in line.tags:
            return "the weather cleared" if first == "none" else f"{weather_name(first)} began"
        case "-fieldstart" | "-fieldend":
            return f"{bare(first)} {'began' if line.kind == '-fieldstart' else 'ended'}"
        case kind if kind in _SENTENCES and owner:
            return _SENTENCES[kind].format(who=who, what=_CAUSES.get(what, what), owner=owner)
    return ""
