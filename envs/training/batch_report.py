"""What a trainer's log should say of a batch of episodes."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from envs.core.game import Seat
from envs.training.episodes import Episode
from envs.training.metrics import Ratios, add_model_conduct


def metrics(episodes: Sequence[Episode]) -> dict[str, float]:
    """Means over the matches, under the names that `serve` gives them in W&B, less the game's."""
    ratios = Ratios()
    for episode in episodes:
        ratios.add("void_rate", episode.void is not None)
        if episode.void is None:
            add_model_conduct(ratios, episode.record)
        for seat, rows in episode.rows.items():
            for name, value in episode.record.outcomes[seat].measures().items():
                ratios.add(name, value)
            ratios.add("avg_rows", len(rows))
            ratios.add("avg_row_tokens", sum(len(row.ids) for row in rows), len(rows))
    for tied in _ties(episodes):
        ratios.add("tie_rate", tied)
    return ratios.values()


def why_no_gradient(episodes: Sequence[Episode]) -> str | None:
    """If every match is void, or ties with the others of its task: a message that names the cause and the fix."""
    if episodes and all(episode.void for episode in episodes):
        return (
            f"All {len(episodes)} matches were void, so they teach nothing. In the last, {episodes[-1].void}. "
            "Mend that: it is a fault of the sampler, an opponent's endpoint, the engine or the reward."
        )
    if (ties := _ties(episodes)) and all(ties):
        return (
            "Every match tied with the others of its group, so they teach nothing. The policy's invalid share is "
            f"{metrics(episodes)['invalid_share']:.0%}. If it is high, mend the prompt, raise the reply limit or start "
            "from a model that has imitated a bot; else play longer games or larger groups."
        )
    return None


class GradientWatch:
    """A warning for a trainer's log whenever so many matches in a row have taught nothing."""

    def __init__(self, log: logging.Logger, matches: int = 32) -> None:
        self._log = log
        self._matches = matches
        self._recent: list[Episode] = []

    def add(self, *episodes: Episode) -> None:
        self._recent += episodes
        if len(self._recent) >= self._matches:
            self.flush()

    def flush(self) -> None:
        """Judge the matches so far, however few."""
        if why := why_no_gradient(self._recent):
            self._log.warning("%s", why)
        self._recent.clear()


def _ties(episodes: Sequence[Episode]) -> list[bool]:
    """For each seat of each task that two or more matches finished: whether none of them has an advantage."""
    groups: dict[tuple[int, Seat], list[Episode]] = defaultdict(list)
    for episode in episodes:
        for seat in episode.scores:
            groups[episode.record.setup.seed, seat].append(episode)
    return [
        len({each.scores[seat] for each in group}) == 1
        and not any(row.advantage for each in group for row in each.rows[seat])
        for (_, seat), group in groups.items()
        if len(group) > 1
    ]
