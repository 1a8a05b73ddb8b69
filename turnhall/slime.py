"""slime's generate function for any game, and its reward hook. `python -m turnhall.tasks` writes the tasks."""

import copy
import logging
import statistics
from argparse import Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import turnhall
from turnhall import Ask, Episode, Row, Sampled, SetupError, tasks

_INSTALL = "Install THUDM/slime 0.3.1 or later from GitHub, or use its image. The `slime` on PyPI is unrelated."
try:
    from slime.rollout.sglang_rollout import GenerateState
    from slime.utils.http_utils import post
    from slime.utils.types import Sample
except ImportError as error:
    raise ImportError(f"This needs slime ({error}). {_INSTALL}") from error

log = logging.getLogger(__name__)

# The values that these of slime's flags may have. One that a release lacks counts as the first.
_ALLOWED: dict[str, tuple[object, ...]] = {
    # Without our hook, uneven rows make slime's baseline the mean of the whole batch.
    "--custom-reward-post-process-path": ("turnhall.slime.advantages",),
    # These go round the hook, or shift or replace what it gives.
    "--custom-convert-samples-to-train-data-path": (None,),
    "--advantage-estimator": ("grpo", "gspo", "cispo"),
    "--normalize-advantages": (None, False),
    "--group-rm": (None, False),
    "--reward-key": (None,),
    # Rows come in any number, and only from whole matches.
    "--use-dynamic-batch-size": (True,),
    "--partial-rollout": (None, False),
    # Replies must come from the distribution that the loss assumes, and rows carry only their own logprobs.
    "--rollout-top-p": (1,),
    "--rollout-top-k": (-1,),
    "--rollout-stop": (None, []),
    "--rollout-stop-token-ids": (None, []),
    "--use-rollout-routing-replay": (None, False),
    "--use-score-centering": (None, False),
}
_TRIES = 3


async def generate(args: Namespace, sample: Any, sampling_params: dict[str, Any], evaluation: bool = False) -> Any:
    """Play one match of the sample's task, and give a sample for each row of each trained seat."""
    if not hasattr(sample, "rollout_id"):
        raise SetupError(f"This slime cannot keep a match's rows together. {_INSTALL}")
    tasks.check_allowed(_ALLOWED, lambda flag: getattr(args, flag[2:].replace("-", "_"), _ALLOWED[flag][0]))
    if args.n_samples_per_prompt < 2:
        raise SetupError("A match alone has no baseline. Set --n-samples-per-prompt to 2 or more.")
    limits = {
        "group_size": ("--n-samples-per-prompt", args.n_samples_per_prompt),
        "max_reply_tokens": ("--rollout-max-response-len", args.rollout_max_response_len),
        "max_token_length": ("--rollout-max-context-len", args.rollout_max_context_len),
    }
    defaults = {"chat_template_kwargs": args.apply_chat_template_kwargs or {}}
    if args.save:
        defaults["game_logs_dir"] = Path(args.save) / "game_logs"
    arena = await tasks.arena_for(sample.metadata, GenerateState(args).tokenizer, defaults=defaults, limits=limits)
    arena.check_tasks_suffice()
    episode = await arena.play(sample.metadata["task"], partial(_sample, args, sampling_params), sample.index)
    rows: list[tuple[Row, str | None]] = [(row, seat) for seat, own in episode.rows.items() for row in own]
    if evaluation:  # slime takes the mean over samples, so a match must be one.
        if episode.void:
            log.warning("A void match counts as 0 in this evaluation: %s", episode.void)
        rows = [(row, None) for row, _ in rows[-1:]]
    # slime counts matches to fill a step, so even a void one must give a sample.
    return [_as_sample(sample, episode, row, seat) for row, seat in rows or [(tasks.FILLER, None)]]


def advantages(args: Namespace, samples: list[Any]) -> tuple[list[float], list[float]]:
    """The reward hook: each sample's score, and its advantage among the same seat's matches in its group."""
    if not all("match" in sample.metadata for sample in samples):
        raise SetupError("This hook scores only games. Set --custom-generate-function-path turnhall.slime.generate.")
    matches = {(sample.group_index, sample.index): sample.metadata["match"] for sample in samples}
    dropped = {group for (group, _), match in matches.items() if match["reward_failed"]}
    scores: dict[tuple[int, str], list[float]] = defaultdict(list)
    for (group, _), match in matches.items():
        for seat, score in match["scores"].items():
            scores[group, seat].append(score)
    found = []
    for sample in samples:
        sample.remove_sample |= sample.group_index in dropped
        peers = [] if sample.remove_sample else scores[sample.group_index, sample.metadata["seat"]]
        spread = statistics.pstdev(peers) if peers else 0
        scale = spread if args.grpo_std_normalization else 1
        found.append((sample.reward - statistics.fmean(peers)) / scale if spread else 0.0)
    _warn_of_waste([*matches.values()], found)
    return [sample.reward for sample in samples], found


def _warn_of_waste(matches: list[dict[str, Any]], found: list[float]) -> None:
    if void := [match["void"] for match in matches if match["void"]]:
        fix = "Mend that: it is a fault of the sampler, an opponent's endpoint, the engine or the reward."
        log.warning("%d of %d matches were void. In the last, %s. %s", len(void), len(matches), void[-1], fix)
    if not any(found) and len(void) < len(matches):
        log.warning(
            "No match scored apart from the others of its group, so this batch teaches nothing. The policy's invalid "
            "share is %.0f%%. If it is high, mend the prompt, raise the reply limit or start from a model that has "
            "imitated a bot; else play longer games or larger groups.",
            100 * statistics.fmean(match["metrics"].get("invalid_share", 0) for match in matches if not match["void"]),
        )


async def _sample(args: Namespace, sampling_params: dict[str, Any], ask: Ask) -> Sampled:
    params = sampling_params | {"max_new_tokens": ask.max_tokens, "stop_token_ids": ask.stop_ids}
    if "sampling_seed" in params:  # slime's is the same for all of a match's decisions.
        params["sampling_seed"] = ask.seed
    url = f"http://{args.sglang_router_ip}:{args.sglang_router_port}/generate"
    body = {"input_ids": ask.ids, "sampling_params": params, "return_logprob": True}
    for _ in range(_TRIES):  # New weights abort a reply, and so does a batch that is full without this match.
        if GenerateState(args).aborted:
            break
        meta = (await post(url, body))["meta_info"]
        if meta["finish_reason"]["type"] == "abort":
            continue
        if meta.get("prompt_tokens", len(ask.ids or ())) != len(ask.ids or ()):
            raise ValueError("SGLang cut the prompt. Set --rollout-max-context-len to what it holds")
        logprobs, ids, *_ = zip(*meta["output_token_logprobs"], strict=True)
        return Sampled(ids, logprobs, meta["finish_reason"]["type"], meta.get("weight_version"))
    raise ConnectionError("slime aborted the reply")


def _as_sample(prompt: Any, episode: Episode, row: Row, seat: str | None) -> Any:
    """A copy of the prompt's sample that holds a row. With no seat, it is not trained, and has the mean score."""
    sample, start, status = copy.deepcopy(prompt), row.response_start, Sample.Status
    sample.rollout_id, sample.tokens, sample.response_length = prompt.index, [*row.ids], len(row.ids) - start
    sample.loss_mask, sample.rollout_log_probs = row.mask[start:], row.logprobs[start:]
    sample.response = "\n".join(message["content"] for message in row.messages if message["role"] == "assistant")
    sample.weight_versions, sample.remove_sample = [*row.weight_versions], seat is None
    sample.reward = statistics.fmean(episode.scores.values() or [0]) if seat is None else episode.scores[seat]
    sample.status = status.FAILED if episode.void else status.TRUNCATED if row.cut_off else status.COMPLETED
    match = {"scores": episode.scores, "void": episode.void, "reward_failed": tasks.reward_failed(episode)}
    sample.metadata |= {"seat": seat, "match": match | {"metrics": turnhall.metrics([episode])}}
    return sample
