"""tinker-cookbook's RL loop, with a game in place of a dataset."""

import itertools
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import turnhall
from turnhall import Arena, Ask, Sampled, SetupError

turnhall.require("tinker-cookbook>=0.6.1,<0.9", "tinker")

import chz  # noqa: E402
from tinker import ModelInput  # noqa: E402
from tinker_cookbook.exceptions import AllTrajectoriesFailedError  # noqa: E402
from tinker_cookbook.rl import train as cookbook  # noqa: E402
from tinker_cookbook.rl import types as rl  # noqa: E402
from tinker_cookbook.rl.rollout_strategy import RolloutResult, RolloutStrategy  # noqa: E402
from tinker_cookbook.tokenizer_utils import get_tokenizer  # noqa: E402

log = logging.getLogger(__name__)


class CohortStrategy(RolloutStrategy):
    """The rollout of one group: the arena's next cohort, with a trajectory for each row."""

    async def execute(self, group: "CohortGroup", policy: Any) -> Any:
        # By match, seat, and the ids up to a reply's end. The cookbook's own objects are kept for their provenance.
        drawn: dict[tuple[object, ...], list[Any]] = defaultdict(list)

        async def sample(ask: Ask) -> Sampled:
            assert ask.ids
            reply = await policy(prompt := ModelInput.from_ints(ask.ids), ask.stop_ids, max_tokens=ask.max_tokens)
            if ask.trained:
                drawn[ask.match_id, ask.seat, *ask.ids, *reply.tokens].append(rl.Transition(prompt, reply, 0.0, False))
            return Sampled(reply.tokens, reply.logprobs, reply.stop_reason)

        episodes = await group.arena.cohort(sample)
        group.watch.add(*episodes)
        trajectories, rewards = [], []
        for episode in episodes:
            for seat, row in ((seat, row) for seat, rows in episode.rows.items() for row in rows):
                ends = [at for at, pair in enumerate(itertools.pairwise([*row.mask, 0]), 1) if pair == (1, 0)]
                steps = [drawn[episode.record.setup.match_id, seat, *row.ids[:end]].pop(0) for end in ends]
                steps[-1].episode_done = True
                trajectories.append(rl.Trajectory(steps, ModelInput.empty()))
                rewards.append(row.advantage or 0.0)
        if not trajectories:
            raise AllTrajectoriesFailedError("A cohort gave no rows, and is left out.")
        # The cookbook subtracts a group's mean, across seats and rows. One more trajectory, which has no tokens to
        # train, makes that mean 0, so our advantages stand. It also carries the cohort's metrics, to count once.
        metrics = {f"game/{name}": value for name, value in turnhall.metrics(episodes).items()}
        return RolloutResult(
            [*trajectories, rl.Trajectory([], ModelInput.empty())],
            [*((reward, {}) for reward in rewards), (-sum(rewards), metrics)],
            [rl.RolloutError("void", episode.void) for episode in episodes if episode.void],
        )


class CohortGroup(rl.EnvGroupBuilder):
    """A group that `CohortStrategy` plays. It has no environments: rewards and metrics come back in their place."""

    def __init__(self, arena: Arena, watch: turnhall.GradientWatch) -> None:
        self.arena, self.watch = arena, watch

    def rollout_strategy(self) -> CohortStrategy:
        return CohortStrategy()

    async def make_envs(self) -> None:
        raise SetupError("A game needs its own rollout strategy. Set rollout_error_tolerance=CohortStrategy().")

    async def compute_group_rewards(self, _trajectories: Any, rewards: Any) -> Any:
        return rewards


class GameDataset(rl.RLDataset):
    """Batches of an open arena's cohorts. A start is drawn only when its group runs, so forks and the league work."""

    def __init__(self, arena: Arena, groups_per_batch: int, batches: int, stream: int = 0) -> None:
        self._arena, self._groups, self._batches, self._stream = arena, groups_per_batch, batches, stream
        self._is_seeded = False
        self._watch = turnhall.GradientWatch(log, groups_per_batch * arena.settings.group_size)

    def __len__(self) -> int:
        return self._batches

    def get_batch(self, index: int) -> list[CohortGroup]:
        if not self._is_seeded:
            # A resumed run begins at a later batch, and so gets other seeds.
            self._arena.reseed(self._stream, index)
            self._is_seeded = True
        return [CohortGroup(self._arena, self._watch) for _ in range(self._groups)]


@chz.chz
class GameDatasetBuilder(rl.RLDatasetBuilder):
    """A `GameDataset` as the cookbook's config takes it."""

    # A function, since the cookbook copies its config and logs it, and an arena holds connections and keys.
    arena: Callable[[], Arena]
    groups_per_batch: int
    batches: int
    # Sets this run's seeds apart from those of others with the same config.
    stream: int = 0

    async def __call__(self) -> tuple[GameDataset, None]:
        return GameDataset(await self.arena().open(), self.groups_per_batch, self.batches, self.stream), None


async def train(
    game: "str | turnhall.GameSpec[Any]",
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    groups_per_batch: int,
    group_size: int | None = None,
    tokenizer: Any = None,
    reward: Any = None,
    players: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """Train on a game. `options` are those of the cookbook's `Config`. All is checked before its service is called."""
    if taken := {"dataset_builder", "rollout_error_tolerance"} & options.keys():
        raise SetupError(f"The game takes the place of {taken.pop()}. Take it out.")
    if not hasattr(rl.EnvGroupBuilder, "rollout_strategy"):  # In 0.6, a run has one strategy for all of its groups.
        options["rollout_error_tolerance"] = CohortStrategy()
    # A run that starts from another's weights counts its batches from 0 again.
    stream = zlib.crc32((options.get("load_checkpoint_path") or "").encode())
    steps = options.get("max_steps") or 0
    builder = GameDatasetBuilder(arena=lambda: arena, groups_per_batch=groups_per_batch, batches=steps, stream=stream)
    theirs = cookbook.Config(**{"recipe_name": "turnhall"} | options, dataset_builder=builder)
    _check(theirs, groups_per_batch)
    tokenizer = tokenizer or get_tokenizer(theirs.model_name)
    if not (isinstance(tokenizer, str | os.PathLike) or hasattr(tokenizer, "apply_chat_template")):
        raise SetupError(f"The tokenizer of {theirs.model_name} has no chat template. Pass one that has as tokenizer=.")
    limits = {"group_size": ("group_size=", group_size), "max_reply_tokens": ("max_tokens", theirs.max_tokens)}
    defaults = {"game_logs_dir": Path(theirs.log_path) / "game_logs"}
    arena: Arena = Arena(game, config, tokenizer, reward, players, defaults=defaults, limits=limits)
    if arena.settings.workers:
        raise SetupError("The cookbook samples in this process, which env.workers cannot call. Take workers out.")
    os.environ.setdefault("TINKER_TELEMETRY", "0")
    async with arena:
        await cookbook.main(theirs)


def _check(config: Any, groups_per_batch: int) -> None:
    if (config.max_steps or 0) < 1 or config.num_epochs != 1:
        raise SetupError("A game has no epochs. Set max_steps, and leave num_epochs at 1.")
    if groups_per_batch < 1:
        raise SetupError(f"groups_per_batch is {groups_per_batch}. Give 1 or more.")
    if config.temperature != 1:
        raise SetupError("Replies must be drawn from the distribution that is trained. Set temperature to 1.")
    if config.training_loss_fn() == "gspo":
        raise SetupError("The cookbook does not tell gspo which tokens of a row were sampled. Choose another loss_fn.")
    for name in ("async_config", "stream_minibatch_config"):
        if (part := getattr(config, name)) and part.groups_per_batch != groups_per_batch:
            raise SetupError(
                f"groups_per_batch is {groups_per_batch}, but {part.groups_per_batch} in {name}. Make them agree."
            )
