"""The little that is kept of each record: who played, in which run, and how it went."""

import json
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envs.core.config.parts import POLICY
from envs.core.game import Seat
from envs.core.record import Record, Setup, weight_versions_of
from proxy.calls import UNLABELLED_WEIGHTS

_NO_REASON = {
    "stopped": "The run ended before the match did.",
    "unfinished": "The record has no end: the match is still in play, or its run was killed.",
}


@dataclass(frozen=True, slots=True)
class Summary:
    """The few facts about a match that the index and the comparison with its cohort need."""

    path: Path
    # Its place in the file. Only another program's may hold several matches.
    number: int
    match_id: str
    cohort_id: str
    # The folder of its evaluation, or else the one that holds it.
    run: Path
    lineup: str
    # The policy's. A tournament's match and a saved game have none.
    seats: tuple[Seat, ...]
    # By name, with the policy's model in place of `policy` where that is known.
    players: Mapping[Seat, str]
    # The labels of the weights that the policy was sampled from.
    weights: tuple[str, ...]
    steps: int
    # finished, void, stopped or unfinished
    status: str
    reason: str
    # Every seat's, in a finished match.
    scores: Mapping[Seat, float]
    won: bool
    invalid_share: float
    scales_advantages: bool

    @property
    def score(self) -> float:
        """The mean score of the policy's seats."""
        return _mean([score for seat, score in self.scores.items() if seat in self.seats])

    @property
    def model(self) -> str:
        """Who played the policy's seats."""
        return ", ".join(dict.fromkeys(self.players.get(seat, POLICY) for seat in self.seats))

    @property
    def against(self) -> str:
        """The name of the policy's line-up, or else those of its players."""
        others = (player for seat, player in self.players.items() if seat not in self.seats)
        return self.lineup or ", ".join(dict.fromkeys(others))

    @property
    def names_players(self) -> bool:
        """Whether it says who played, which most saved games do not."""
        return any(self.players.values())

    @property
    def best(self) -> list[Seat]:
        """The seats with the highest score."""
        return [seat for seat, score in self.scores.items() if score == max(self.scores.values())]

    @property
    def all_tie(self) -> bool:
        return len(self.best) == len(self.scores) > 1

    @property
    def cohort(self) -> tuple[Path, str]:
        """The key of its cohort, in which the folder keeps two runs apart. With no policy, that of its file."""
        return (self.path.parent, self.cohort_id) if self.seats else (self.path, "")


def summarise(path: Path, record: Record, number: int = 0) -> Summary:
    setup, folder = record.setup, path.absolute().parent
    run = folder.parent if folder.name == "records" else folder
    model = _policy_name(setup, run)
    status = record.end.status if record.end else "unfinished"
    own = [outcome for seat, outcome in record.outcomes.items() if seat in setup.policy_seats]
    return Summary(
        path=path,
        number=number,
        match_id=setup.match_id,
        cohort_id=setup.cohort_id,
        run=run,
        lineup=setup.lineup,
        seats=setup.policy_seats,
        players={seat: model if player == POLICY else player for seat, player in record.players.items()},
        weights=tuple(name for name in weight_versions_of(record.policy_calls) if name != UNLABELLED_WEIGHTS),
        steps=len(record.steps),
        status=status,
        reason=(record.end and record.end.reason) or _NO_REASON.get(status, ""),
        scores={seat: outcome.score for seat, outcome in record.outcomes.items()},
        won=any(outcome.won for outcome in own),
        invalid_share=_mean([outcome.invalid_share for outcome in own]),
        scales_advantages=setup.scales_advantages,
    )


def _policy_name(setup: Setup, run: Path) -> str:
    """The policy's bot or model. Only its evaluation knows the name of a user's own sampler, so that is asked first."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        policy = json.loads((run / "evaluation.json").read_bytes())["policy"]
        return str(policy.get("bot") or policy["model_name"])
    with suppress(LookupError, TypeError):
        bot = setup.config["env"]["policy"]
        return str(setup.config["openai"][0]["model_name"] if bot == "model" else bot)
    return POLICY


def _mean(values: Sequence[float]) -> float:
    return statistics.fmean(values) if values else 0.0
