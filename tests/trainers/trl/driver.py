"""TRL's real training loop on a tiny model, with a scripted sampler in place of its generation."""

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOConfig

from tests.support.fake_endpoint import MODEL
from tests.trainers.conformance import GROUP_SIZE, MAX_REPLY_TOKENS, Trained
from turnhall.trl import GRPOTrainer

TAKES_SEVERAL_SEATS = True


def tiny_model():
    """Saved in the working folder, with SmolLM2's tokenizer."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), eos_token_id=2, **sizes)).save_pretrained("tiny")
    tokenizer.save_pretrained("tiny")
    return "tiny"


def arguments(**changes):
    quiet = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "disable_tqdm": True}
    small = {"max_steps": 1, "logging_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2}
    return GRPOConfig("out", **quiet | small | {"max_completion_length": 6} | changes)


class Watched(GRPOTrainer):
    """It keeps every row that enters the loss. With a `script`, that stands where vLLM would."""

    def __init__(self, *given, script=None, **options):
        super().__init__(*given, **options)
        self.script, self.trained, self.gaps, self.pass_sizes = script, [], [], set()

    def _generate_single_turn(self, prompts, *rest):
        if self.script is None:
            return super()._generate_single_turn(prompts, *rest)
        samples = [*map(self.script, prompts)]
        return [each.ids for each in samples], [each.logprobs for each in samples], None

    def _get_per_token_logps_and_entropies(self, model, ids, mask, length, *given, **options):
        if self.script is None:
            return super()._get_per_token_logps_and_entropies(model, ids, mask, length, *given, **options)
        # The script's long rows would take minutes on a CPU, and no model could give their logprobs.
        flat = torch.zeros(len(ids), length) + next(model.parameters()).mean()
        return flat, flat.detach(), None

    def _compute_loss(self, model, inputs):
        self.pass_sizes.add(len(inputs["advantages"]))
        if self.script is None:
            gaps = (self._logprobs(inputs, 1) - inputs["old_per_token_logps"]) * inputs["tool_mask"]
            self.gaps.append(gaps.abs().max().item())
        for at, advantage in enumerate(inputs["advantages"].tolist()):
            prompt = inputs["prompt_ids"][at][inputs["prompt_mask"][at].bool()].tolist()
            ids, mask, logprobs = (
                inputs[name][at][inputs["completion_mask"][at].bool()].tolist()
                for name in ("completion_ids", "tool_mask", "old_per_token_logps")
            )
            self.trained.append(
                Trained(prompt + ids, [0] * len(prompt) + mask, [0] * len(prompt) + logprobs, advantage)
            )
        return super()._compute_loss(model, inputs)


def train(scenario):
    sizes = {"num_generations": GROUP_SIZE, "per_device_train_batch_size": 1, "gradient_accumulation_steps": GROUP_SIZE}
    args = arguments(max_completion_length=MAX_REPLY_TOKENS, **sizes)
    trainer = Watched(tiny_model(), scenario.game, scenario.config, args=args, script=scenario.sample)
    trainer.train()
    assert trainer.pass_sizes == {1}
    return trainer.trained


def by_length(record, seat):
    """A reward that even a random model's matches differ in."""
    return sum(len(call.reply) for call in record.calls if call.seat == seat)
