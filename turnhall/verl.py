"""verl's agent loop for any game. `python -m turnhall.verl GAME FILE` writes the tasks that it plays."""

import asyncio
import json
import logging
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import turnhall
from turnhall import Arena, Ask, Episode, Sampled, SetupError, tasks

turnhall.require("verl>=0.9.1,<0.10", "verl")

from omegaconf import OmegaConf  # noqa: E402
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput, register  # noqa: E402

log = logging.getLogger(__name__)

# The values that these of verl's settings may have.
_ALLOWED: dict[str, tuple[object, ...]] = {
    # Only so is a match one score in its group, however many rows it has.
    "trainer.use_v1": (True,),
    "algorithm.adv_estimator": ("grpo",),
    # The others overweight short rows.
    "actor_rollout_ref.actor.loss_agg_mode": ("token-mean", "token-sum", "seq-mean-token-sum"),
    "actor_rollout_ref.actor.policy_loss.loss_mode": (
        *("vanilla", "bypass_mode", "cispo", "clip_cov", "dppo_kl", "dppo_tv", "dro", "gpg", "gspo", "kl_cov"),
    ),
    # These let a match's last row speak for the others, or replace its score.
    "algorithm.use_kl_in_reward": (False,),
    "algorithm.rollout_correction.rollout_rs": (None,),
    "distillation.enabled": (False,),
    "reward.reward_model.enable": (False,),
    # Replies must come from the distribution that the loss assumes, and rows carry no experts.
    "actor_rollout_ref.rollout.top_p": (1,),
    "actor_rollout_ref.rollout.top_k": (-1, 0),
    "actor_rollout_ref.rollout.ignore_eos": (False,),
    "actor_rollout_ref.rollout.logprobs_mode": ("processed_logprobs",),
    "actor_rollout_ref.rollout.enable_rollout_routing_replay": (False,),
}
# A tied group is common. So many in a row are worth a warning.
_TIES_TO_WARN = 8

# By verl's uid: the matches in play. verl starts all of a group's at once, in one process.
_groups: dict[str, list[asyncio.Task[Episode]]] = {}
_ties_in_a_row: Counter[str] = Counter()


@register(tasks.AGENT_NAME)
class GameLoop(AgentLoopBase):
    """An agent loop that plays one match of a task, and gives an output for each row of the trained seat."""

    async def run(self, sampling_params: dict[str, Any], **line: Any) -> list[AgentLoopOutput]:
        tasks.check_allowed(_ALLOWED, partial(OmegaConf.select, self.config))
        if self.rollout_config.n < 2:
            raise SetupError("A match alone has no baseline. Set actor_rollout_ref.rollout.n to 2 or more.")
        self._steps: list[int] = []
        group = _groups.setdefault(line["uid"], [])
        group.append(own := asyncio.create_task(self._play(line.get("metadata"), line["session_id"], sampling_params)))
        try:
            await own
            episodes = await asyncio.gather(*group)
        finally:
            _groups.pop(line["uid"], None)
        episode = own.result()
        _check_baseline(episodes)
        if own is group[0]:
            _warn_of_ties(episodes)
        return [] if episode.void else self._outputs(episode, line["global_steps"])

    async def _play(self, metadata: Any, index: int, sampling_params: dict[str, Any]) -> Episode:
        rollout = self.rollout_config
        longest = [(rollout.prompt_length + rollout.response_length, "data.max_prompt_length + max_response_length")]
        if rollout.max_model_len:  # SGLang keeps one id back.
            longest.append((rollout.max_model_len - 1, "actor_rollout_ref.rollout.max_model_len - 1"))
        limits = {
            "group_size": ("actor_rollout_ref.rollout.n", rollout.n),
            "max_reply_tokens": ("data.max_response_length", rollout.response_length),
            "max_token_length": min(longest)[::-1],
        }
        defaults = {
            "game_logs_dir": Path(self.config.trainer.default_local_dir) / "game_logs",
            "chat_template_kwargs": dict(self.apply_chat_template_kwargs),
        }
        arena = await tasks.arena_for(metadata, self.tokenizer, defaults=defaults, limits=limits)
        _check_game(arena)
        episode = await arena.play(metadata["task"], partial(self._sample, sampling_params), index)
        if len(episode.scores) > 1:
            raise SetupError("This task has several training_seats. Write the task file again.")
        return episode

    async def _sample(self, sampling_params: dict[str, Any], ask: Ask) -> Sampled:
        params = sampling_params | {"max_tokens": ask.max_tokens, "stop_token_ids": ask.stop_ids, "logprobs": True}
        # One id a seat keeps it on the replica that has its prefix.
        out = await self.server_manager.generate(
            f"{ask.match_id}-{ask.seat}", prompt_ids=ask.ids, sampling_params=params
        )
        if out.stop_reason in ("abort", "aborted") or not out.token_ids:
            raise ConnectionError("verl's server aborted the reply")
        steps = [step for end in ("min", "max") if (step := out.extra_fields.get(f"{end}_global_steps")) is not None]
        self._steps += steps if ask.trained else []
        # verl says "completed" of a reply that was cut off too.
        finish: Any = "stop" if out.token_ids[-1] in ask.stop_ids else "length"
        return Sampled(out.token_ids, out.log_probs or (), finish, max(steps, default=None))

    def _outputs(self, episode: Episode, step: int) -> list[AgentLoopOutput]:
        ((seat, score),) = episode.scores.items()
        extra_fields = {
            "reward_extra_info": turnhall.metrics([episode]),
            "min_global_steps": min(self._steps, default=step),
            "max_global_steps": max(self._steps, default=step),
        }
        return [
            AgentLoopOutput(
                prompt_ids=row.ids[: (start := row.response_start)],
                response_ids=row.ids[start:],
                response_mask=row.mask[start:],
                response_logprobs=row.logprobs[start:],
                reward_score=score,
                num_turns=len(row.messages),
                metrics={},
                extra_fields=extra_fields,
            )
            for row in episode.rows[seat] or [tasks.FILLER]
        ]


def _check_game(arena: Arena) -> None:
    arena.check_tasks_suffice()
    if len(json.loads(arena.task(0))["policy_seats"]) > 1:
        raise SetupError("verl gives all of a match's rows one score. Set training_seats to one seat, or to rotate.")


def _check_baseline(group: list[Episode]) -> None:
    """Fail a group with no sound baseline, so that verl drops it and takes no lone match's score for an advantage."""
    void = [episode.void for episode in group if episode.void]
    if void and (len(group) - len(void) < 2 or any(map(tasks.reward_failed, group))):
        why = turnhall.why_no_gradient(group) if len(void) == len(group) else None
        raise turnhall.GaveUp(why or f"{len(void)} of {len(group)} matches were void, so all are dropped: {void[-1]}")


def _warn_of_ties(group: list[Episode]) -> None:
    game, why = group[0].record.setup.game, turnhall.why_no_gradient(group)
    _ties_in_a_row[game] = _ties_in_a_row[game] + 1 if why else 0
    if why and _ties_in_a_row[game] % _TIES_TO_WARN == 0:
        log.warning("In the last %d groups of %s: %s", _ties_in_a_row[game], game, why)


if __name__ == "__main__":
    tasks.main(check=_check_game)
