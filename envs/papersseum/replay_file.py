"""A record as the package's replay file: a seed, and every seat's turn at every step."""

from envs.core.record import Record
from envs.papersseum.arena import SEATS
from envs.papersseum.extra import require_engine
from envs.papersseum.snapshot import History
from proxy.errors import SetupError


def to_replay(record: Record) -> bytes:
    """A record as a replay file. A fork's begins where its game began, since the format has no other start."""
    require_engine()
    from papersseum.replay_io import dumps_replay

    setup = record.setup
    if not record.steps:
        raise SetupError(f"Match {setup.match_id} ended before its first step, so there is nothing to export.")
    history = History.at_start(setup.seed, setup.start)
    try:
        for step in record.steps:
            history.add(step.frame["turns"])
        seats = [record.steps[-1].frame["seats"][seat] for seat in SEATS]
        result = {
            "action_log": [[int(turn) for turn in row] for row in zip(*history.turns, strict=True)],
            "scores": [
                {
                    "pid": slot,
                    "coverage": own["land"],
                    "time_avg_coverage": own["mean_land"],
                    "deaths": own["deaths"],
                    "alive": own["alive"],
                }
                for slot, own in enumerate(seats)
            ],
            "placements": sorted(range(len(SEATS)), key=lambda slot: seats[slot]["place"]),
        }
        players = [{"slot": slot, "bot_name": setup.players[seat]} for slot, seat in enumerate(SEATS)]
    except (KeyError, TypeError, ValueError):
        raise SetupError(f"The record of match {setup.match_id} is damaged. Restore it, or export another.") from None
    return bytes(dumps_replay(history.seed, result, players))
