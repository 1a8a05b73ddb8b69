"""Short ways to write a position and play a phase in it, and a count of work."""

import cProfile

from envs.diplomacy.rules.position import Position


def set_up(name="S1901M", centers=None, retreats=None, **units):
    """set_up(FRANCE="A PAR, F BRE"). Without `centers`, each power owns its home centres."""
    listed = {power: text.split(", ") for power, text in units.items()}
    return Position.from_state({"name": name, "units": listed, "centers": centers, "retreats": retreats})


def ordered(name="S1901M", centers=None, **orders):
    """The position that holds just the ordered units, and the orders: ordered(FRANCE="A PAR - BUR")."""
    listed = {power: text.split(", ") for power, text in orders.items()}
    units = {power: ", ".join(" ".join(o.split()[:2]) for o in own) for power, own in listed.items()}
    return set_up(name, centers, **units), listed


def outcomes(resolution):
    return {str(result.order): result.outcome for own in resolution.results.values() for result in own}


def steps_of(work):
    """How many functions, Python's or built in, some work calls. A regex counts as one."""
    profile = cProfile.Profile()
    profile.runcall(work)
    return sum(entry.callcount for entry in profile.getstats())
