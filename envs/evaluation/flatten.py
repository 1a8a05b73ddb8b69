"""Records as flat dicts, which pandas, polars and csv take as they are."""

import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from envs.core.config.names import spelled
from envs.core.record import Record, is_record, read_record
from proxy.errors import SetupError

Flat = dict[str, Any]

_OF_A_MATCH = {"game", "purpose", "cohort_id", "index", "attempt", "seed", "lineup"}
_NOT_OF_A_CALL = {"kind", "messages", "added", "tokens", "tools"}


def flatten(path: str | Path, kind: str = "matches") -> list[Flat]:
    """A dict for each of the `matches`, `seats`, `calls`, `moves`, `messages` or `promises` of a record or folder."""
    items_of = _KINDS[spelled(str(kind), _KINDS, "kind", "table")]
    path = Path(path).expanduser()
    files = [file for file in sorted(path.rglob("*.jsonl")) if is_record(file)] if path.is_dir() else [path]
    if not files:
        raise SetupError(f"{path} holds no record. Name one, game_logs_dir, or the folder of an evaluation.")
    return [
        {"match_id": record.setup.match_id, **item} for record in map(read_record, files) for item in items_of(record)
    ]


def _matches(record: Record) -> Iterator[Flat]:
    """One dict, with the mean of each measure over the policy's seats, named as in an evaluation."""
    setup, end = record.setup, record.end
    own = [record.outcomes[seat].measures() for seat in setup.policy_seats if seat in record.outcomes]
    means = {name: statistics.fmean(each.get(name, 0) for each in own) for measures in own for name in measures}
    yield {
        **setup.model_dump(include=_OF_A_MATCH),
        "policy_seats": ",".join(setup.policy_seats),
        "status": end.status if end else "unfinished",
        "reason": end.reason if end else "",
        "score": means.pop("avg_score", None),
        **means,
        "cost": record.cost,
        **{f"{seat}_player": name for seat, name in record.players.items()},
        **{f"{seat}_score": outcome.score for seat, outcome in record.outcomes.items()},
    }


def _seats(record: Record) -> Iterator[Flat]:
    players = record.players
    for seat, outcome in record.outcomes.items():
        measures = outcome.measures()
        yield {"seat": seat, "player": players.get(seat), "score": measures.pop("avg_score"), **measures}


def _calls(record: Record) -> Iterator[Flat]:
    for call in record.calls:
        texts = {"prompt": call.messages[-1]["content"], "weight_versions": ",".join(call.weight_versions)}
        texts |= {"tool_calls": json.dumps(call.tool_calls)} if call.tool_calls else {}
        yield call.model_dump(exclude=_NOT_OF_A_CALL) | texts | {"retry_causes": "; ".join(call.retry_causes)}


def _moves(record: Record) -> Iterator[Flat]:
    players = record.players
    for step in record.steps:
        for seat, move in step.moves.items():
            yield {
                "turn": step.turn,
                "elapsed": step.elapsed,
                "seat": seat,
                "player": players.get(seat),
                **move.model_dump(exclude={"rejected"}),
                "rejected": "; ".join(f"{each.text}: {each.reason}" for each in move.rejected),
                "gain": step.gains.get(seat) if step.gains else None,
            }


def _messages(record: Record) -> Iterator[Flat]:
    """What seats said to each other, which a game puts under `press` in its frames."""
    for step in record.steps:
        for sent in step.frame.get("press") or ():
            yield {
                "turn": step.turn,
                **{key: sent[key] for key in ("sender", "recipient", "text")},
                "terms": sent.get("terms", ""),
            }


def _promises(record: Record) -> Iterator[Flat]:
    """Likewise, the verdict on each word that was due."""
    players = record.players
    for step in record.steps:
        for verdict in step.frame.get("promises") or ():
            yield {
                "turn": step.turn,
                "player": players.get(verdict["seat"]),
                **verdict,
                "orders": ", ".join(verdict["orders"]),
            }


_KINDS: dict[str, Callable[[Record], Iterator[Flat]]] = {
    "matches": _matches,
    "seats": _seats,
    "calls": _calls,
    "moves": _moves,
    "messages": _messages,
    "promises": _promises,
}
