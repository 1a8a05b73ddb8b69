"""TRL's GRPO trainer, with a game in place of a dataset and reward functions."""

import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import turnhall
from turnhall import Ask, Row, Sampled, SetupError, tasks

# We override private methods of TRL's, so each minor version must be checked.
turnhall.require("trl>=1.20,<1.21", "trl")

import torch  # noqa: E402
import trl  # noqa: E402
from accelerate.utils import gather_object  # noqa: E402
from datasets import Dataset  # noqa: E402
from trl.models.utils import disable_gradient_checkpointing  # noqa: E402
from trl.trainer.utils import pad, split_tensor_dict, use_adapter  # noqa: E402

log = logging.getLogger(__name__)

Tensors = dict[str, Any]
# The values that these of TRL's settings may have. Any other would overweight short rows, sample from another
# distribution than the loss assumes, or be ignored in silence.
_ALLOWED: dict[str, tuple[object, ...]] = {
    "loss_type": ("dapo", "dr_grpo", "cispo"),
    "importance_sampling_level": ("token",),
    "entropy_coef": (0,),
    "use_adaptive_entropy": (False,),
    "top_entropy_quantile": (1,),
    "temperature": (1,),
    "top_p": (1,),
    "top_k": (0, -1, None),
    "min_p": (None, 0),
    "repetition_penalty": (1,),
    "generation_kwargs": (None, {}),
    "vllm_structured_outputs_regex": (None,),
    "scale_rewards": ("group",),
    "mask_truncated_completions": (False,),
    "log_completions": (False,),
}
_REPLACED = {"train_dataset", "eval_dataset", "reward_funcs", "tools", "rollout_func", "environment_factory"}


class GRPOTrainer(trl.GRPOTrainer):
    """A GRPO trainer whose groups are cohorts of a game. Any further arguments, such as `peft_config`, are TRL's."""

    router_aux_loss_coef: float

    def __init__(
        self,
        model: Any,
        game: "str | turnhall.GameSpec[Any]",
        config: str | Path | Mapping[str, Any] | None = None,
        *,
        args: trl.GRPOConfig,
        reward: Any = None,
        players: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        for name, allowed in _ALLOWED.items():
            if getattr(args, name) not in allowed:
                raise SetupError(f"A game cannot be trained rightly with that {name}. Set it to {allowed[0]!r}.")
        if args.max_steps <= 0:
            raise SetupError("A game has no epochs. Set max_steps in the GRPOConfig.")
        if theirs := _REPLACED & options.keys():
            raise SetupError(f"The game takes the place of {theirs.pop()}. Take it out; reward= changes the scores.")
        args.disable_dropout = True  # Or a reply's logprobs would not be those that it was drawn with.
        args.vllm_importance_sampling_correction = False  # The loss's own ratio is against the sampler already.
        self._cohorts = args.generation_batch_size // args.num_generations
        # TRL requires a reward function and a dataset, so it gets stand-ins. The prompts are chats, which tells it that
        # a reply ends with its turn, and there are enough of them that no epoch ends inside a step.
        chats = [[{"role": "user", "content": ""}]] * self._cohorts * args.gradient_accumulation_steps
        super().__init__(model, lambda **_: [], args, Dataset.from_dict({"prompt": chats}), **options)
        limits = {
            "group_size": ("num_generations", args.num_generations),
            "max_reply_tokens": ("max_completion_length", args.max_completion_length),
            "max_token_length": ("vllm_max_model_length", args.vllm_max_model_length if args.use_vllm else None),
        }
        defaults = {
            "game_logs_dir": Path(args.output_dir) / "game_logs",
            "chat_template_kwargs": self.chat_template_kwargs,
        }
        self.arena = turnhall.Arena(game, config, self._tokenizer, reward, players, defaults=defaults, limits=limits)

    def train(self, *args: Any, **options: Any) -> Any:
        self._is_seeded = False
        with turnhall.BatchedArena(self.arena) as self._batched:
            return super().train(*args, **options)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Any:
        """One of TRL's steps, in passes of per_device_train_batch_size rows, however many rows its matches gave."""
        model.train()  # Or TRL would take this for an evaluation.
        batch, syncs = super()._prepare_inputs(inputs), self.accelerator.sync_gradients
        passes = split_tensor_dict(batch, len(batch["advantages"]) // self.args.per_device_train_batch_size)
        loss, router_weight = 0, self.router_aux_loss_coef
        self.router_aux_loss_coef /= len(passes)  # Each pass adds that loss whole.
        for rows in passes:
            self.accelerator.sync_gradients = syncs and rows is passes[-1]
            loss += super(trl.GRPOTrainer, self).training_step(model, rows, num_items_in_batch)
        self.router_aux_loss_coef = router_weight
        self._step += 1
        return loss

    def _prepare_inputs(self, inputs: Tensors) -> Tensors:
        return inputs

    def _send_telemetry(self) -> None:
        pass

    def _generate_and_score_completions(self, _prompts: Any) -> Tensors:
        """Play this rank's share of the cohorts, and take an even share of all ranks' rows."""
        rank, ranks, args = self.accelerator.process_index, self.accelerator.num_processes, self.args
        if not self._is_seeded:
            self.arena.reseed(rank, self.state.global_step)
            self._is_seeded = True
        cohorts = self._batched.cohorts(len(range(rank, self._cohorts, ranks)), self._sample)
        while self._sample([]) is not None:
            pass
        episodes = gather_object([episode for cohort in cohorts for episode in cohort])
        for name, value in turnhall.metrics(episodes).items():
            self._metrics["train"][f"game/{name}"].append(value)
        if (why := turnhall.why_no_gradient(episodes)) and rank == 0:
            log.warning("Step %d: %s", self.state.global_step, why)
        rows = [row for episode in episodes for own in episode.rows.values() for row in own]
        # TRL drops what is left over when it splits a batch, so rows with no loss fill it up.
        whole = args.generation_batch_size * max(1, math.ceil(len(rows) / args.generation_batch_size))
        batch = self._tensors((rows + [tasks.FILLER] * (whole - len(rows)))[rank::ranks])
        batch["num_items_in_batch"] = torch.tensor(sum(sum(row.mask) for row in rows), device=self.accelerator.device)
        if self.beta:
            batch["ref_per_token_logps"] = self._logprobs(batch, args.per_device_train_batch_size, reference=True)
        return batch

    def _sample(self, asks: list[Ask]) -> Any:
        """A reply to each ask; or None once no rank has any. Every rank must generate equally often."""
        if not any(gather_object([len(asks)])):
            return None
        prompts = [ask.ids or [] for ask in asks] or [[self._tokenizer.eos_token_id]]
        replies, logprobs, _ = self._generate_single_turn(prompts, None, {}, 1)
        if logprobs is None:  # Only vLLM reports them.
            rows = [
                Row(prompt + ids, [0] * len(prompt) + [1] * len(ids), [0.0] * len(prompt + ids))
                for prompt, ids in zip(prompts, replies, strict=True)
            ]
            logprobs = self._logprobs(self._tensors(rows), len(rows)).tolist()
        return [
            Sampled(ids, own[: len(ids)], "stop" if ids[-1] in self.eos_token_ids else "length", self.state.global_step)
            for ids, own in zip(replies, logprobs, strict=True)
        ][: len(asks)]

    def _tensors(self, rows: list[Row]) -> Tensors:
        """Rows as TRL's batch. Each is a prompt up to its first sampled id, and a completion from there on."""
        starts, device = [row.response_start for row in rows], self.accelerator.device

        def padded(values: list[Any], side: str, filler: int = 0) -> Any:
            parts = [each[:at] if side == "left" else each[at:] for each, at in zip(values, starts, strict=True)]
            return pad([*map(torch.tensor, parts)], filler, side, self.pad_to_multiple_of).to(device)

        ids, ones, filler = (
            [row.ids for row in rows],
            [[1] * len(row.ids) for row in rows],
            self._tokenizer.pad_token_id,
        )
        return {
            "prompt_ids": padded(ids, "left", filler),
            "prompt_mask": padded(ones, "left"),
            "completion_ids": padded(ids, "right", filler),
            "completion_mask": padded(ones, "right"),
            "old_per_token_logps": padded([row.logprobs for row in rows], "right"),
            "tool_mask": padded([row.mask for row in rows], "right"),
            "advantages": torch.tensor([row.advantage or 0.0 for row in rows], device=device),
        }

    def _logprobs(self, batch: Tensors, at_once: int, *, reference: bool = False) -> Any:
        """The logprobs of a batch's completions, under the present weights or the reference model's."""
        model, adapter = self.model, nullcontext()
        if reference and self.ref_model is not None:
            model = self.ref_model
        elif reference:
            lora = self.accelerator.unwrap_model(model)
            adapter = use_adapter(lora, adapter_name="ref" if "ref" in lora.peft_config else None)
        ids, mask = (torch.cat([batch[f"prompt_{x}"], batch[f"completion_{x}"]], dim=1) for x in ("ids", "mask"))
        with (
            torch.no_grad(),
            disable_gradient_checkpointing(self.model, self.args.gradient_checkpointing_kwargs),
            adapter,
        ):
            return self._get_per_token_logps_and_entropies(model, ids, mask, batch["completion_ids"].size(1), at_once)[
                0
            ]
