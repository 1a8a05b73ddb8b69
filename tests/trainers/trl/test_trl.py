"""`turnhall.trl`, with TRL's own generation."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

import turnhall
from envs.training.rows import rows_of
from examples import kuhn_poker
from tests.library.support import scripted
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records
from tests.support.servers import free_port
from tests.support.shared import ROOT
from tests.trainers.trl.driver import Watched, arguments, by_length, tiny_model
from turnhall import SetupError
from turnhall.trl import GRPOTrainer

EXAMPLE = ROOT / "examples" / "train_trl.py"


def kuhn(args, env=None, **options):
    config = {"env": {"opponent_models": "random", **(env or {})}}
    return Watched(tiny_model(), kuhn_poker.SPEC, config, args=args, **{"reward": by_length} | options)


def rows_by_step(folder="out/game_logs"):
    steps = {}
    for record in records(folder):
        for row in (row for seat in record.setup.policy_seats for row in rows_of(record, seat)):
            (version,) = row.weight_versions
            steps.setdefault(int(version), []).append(row)
    return steps


def gap(model, rows):
    """How far the rows' logprobs are from those of a plain forward pass."""
    gaps = []
    for row in rows:
        with torch.no_grad():
            logits = model(torch.tensor([row.ids])).logits[0, :-1]
        fresh = logits.log_softmax(-1)[range(len(logits)), row.ids[1:]] * torch.tensor(row.mask[1:])
        gaps.append((fresh - torch.tensor(row.logprobs[1:])).abs().max().item())
    return max(gaps)


def on_two_ranks(*program):
    """accelerate's flag for several processes speaks of GPUs. They stay on the CPU by `use_cpu`."""
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT)}
    subprocess.run([*launcher, f"--main_process_port={free_port()}", *program], env=variables, check=True, timeout=1800)


def test_each_step_samples_from_the_weights_of_the_last_and_logs_our_metrics():
    trainer = kuhn(arguments(max_steps=3, learning_rate=0.05, save_strategy="steps", save_steps=1))
    trainer.train()
    steps = rows_by_step()
    models = [AutoModelForCausalLM.from_pretrained(name) for name in ("tiny", "out/checkpoint-1", "out/checkpoint-2")]
    assert all(gap(models[step], rows) < 1e-4 for step, rows in steps.items()) and list(steps) == [0, 1, 2]
    assert gap(models[1], steps[2]) > 1e-2 and max(trainer.gaps) < 1e-4
    trained = sorted(row.ids for row in trainer.trained if any(row.mask))
    assert trained == sorted(row.ids for rows in steps.values() for row in rows)
    scores = [record.outcomes["first"].score for record in records("out/game_logs")[:2]]
    assert trainer.state.log_history[0]["game/avg_score"] == pytest.approx(sum(scores) / 2)


def test_lora_with_a_reference_model_resumes_on_new_seeds():
    def run(steps, **how):
        args = arguments(max_steps=steps, beta=0.1, learning_rate=0.05, save_strategy="steps", save_steps=2)
        trainer = kuhn(args, peft_config=LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
        trainer.train(**how)
        return [line["kl"] for line in trainer.state.log_history if "kl" in line]

    run(2)
    drifts = run(4, resume_from_checkpoint=True)
    assert drifts[0] == pytest.approx(0, abs=1e-8) and drifts[-1] > 1e-8
    assert len({record.setup.seed for record in records("out/game_logs")}) == 4
    resumed = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("tiny"), "out/checkpoint-2")
    assert gap(resumed, rows_by_step()[2]) < 1e-4


def test_the_gradient_is_the_same_however_the_rows_are_split_into_passes():
    def gradient_norm(at_once, **sizes):
        args = arguments(num_generations=4, per_device_train_batch_size=at_once, **sizes)
        trainer = kuhn(args, {"training_seats": "all"})
        generate = trainer._generate_single_turn
        trainer._generate_single_turn = lambda *given: torch.manual_seed(0) and generate(*given)
        trainer.train()
        assert trainer.pass_sizes == {at_once} and len(trainer.trained) > 4
        return trainer.state.log_history[0]["grad_norm"]

    assert 0 < gradient_norm(4) == pytest.approx(gradient_norm(1, gradient_accumulation_steps=4), rel=1e-4)


@pytest.mark.parametrize(("accumulated", "per_generation", "iterations"), [(4, 1, 1), (2, 3, 1), (1, 1, 2)])
def test_each_step_accumulates_as_many_batches_as_asked_for(accumulated, per_generation, iterations):
    sizes = {"gradient_accumulation_steps": accumulated, "steps_per_generation": per_generation}
    args = arguments(max_steps=6, num_iterations=iterations, **sizes)
    trainer = kuhn(args, script=lambda ids: turnhall.Sampled([500, 2], [-1.0, -1.0]))
    trainer.train()
    assert trainer._step == 6 * accumulated and len(records("out/game_logs")) == 2 * 6 * accumulated // iterations


def test_replies_end_with_the_turn_and_the_template_gets_trl_s_variables():
    tiny = AutoModelForCausalLM.from_pretrained(tiny_model())
    tiny.generation_config.eos_token_id = 0
    tokenizer = AutoTokenizer.from_pretrained(MODEL, eos_token="<|endoftext|>")
    args = arguments(chat_template_kwargs={"enable_thinking": True})
    trainer = GRPOTrainer(tiny, kuhn_poker.SPEC, args=args, processing_class=tokenizer)
    assert trainer.eos_token_ids == [0, 2] and trainer.arena.settings.chat_template_kwargs == {"enable_thinking": True}


@pytest.mark.parametrize("game", ["diplomacy", "hearts"])
def test_forks_the_league_and_credit_to_go(game):
    env = {"horizon": 1, "credit": "to_go", "transcript": "fresh", "pool_sampling": "hardest"}
    env |= {"opponent_pool": ["random", "policy"], "training_seats": "FRANCE" if game == "diplomacy" else "NORTH"}
    policy, seeds = scripted(), iter(range(10**6))
    args = arguments(max_steps=3, num_generations=4, per_device_train_batch_size=4, max_completion_length=128)
    trainer = Watched(
        tiny_model(), game, {"env": env}, args=args, script=lambda prompt: policy.sample(prompt, 128, next(seeds))
    )
    trainer.train()
    played = records("out/game_logs")
    assert [record.setup.start is None for record in played[::4]] == [True, False, False]
    assert sum(any(row.mask) for row in trainer.trained) == sum(len(record.policy_calls) for record in played)


def test_two_ranks_play_other_cohorts_train_each_row_once_and_end_alike():
    tiny_model()
    on_two_ranks("-m", "tests.trainers.trl.on_two_ranks")
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    played = records("out/game_logs")
    assert len({record.setup.seed for record in played}) == 4 and len(played) == 12
    assert sorted(first["rows"] + second["rows"]) == sorted(r.ids for rows in rows_by_step().values() for r in rows)
    before = [parameter.sum().item() for parameter in AutoModelForCausalLM.from_pretrained("tiny").parameters()]
    assert first["weights"] == second["weights"] != before


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_example(ranks):
    assert len(EXAMPLE.read_text().splitlines()) < 30
    subprocess.run([sys.executable, EXAMPLE], check=True) if ranks == 1 else on_two_ranks(EXAMPLE)
    steps, base = rows_by_step("runs/trl/game_logs"), AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    gaps = [gap(base, steps[step][:4]) for step in (0, 2)]
    print(f"Logprobs against the base model's: {gaps[0]:.1e} at step 0, and {gaps[1]:.1e} at step 2.")
    assert len(records("runs/trl/game_logs")) == 12 * ranks and gaps[0] < 1e-3 < gaps[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": lambda record, seat: 1}, "Every match tied"),
        ({"script": lambda ids: turnhall.Sampled([5], [1])}, "were void"),
    ],
)
def test_a_batch_that_teaches_nothing_says_why_and_training_goes_on(caplog, options, message):
    trainer = kuhn(arguments(max_steps=2), {"invalid_penalty": 0, "training_seats": "first"}, **options)
    trainer.train()
    assert caplog.text.count(message) == 2 and all(p.isfinite().all() for p in trainer.model.parameters())


class StandInForVllm:
    """It answers as TRL's `VLLMGeneration` does, and notes when it is given weights."""

    def __init__(self):
        self.events = []

    def sync_weights(self):
        self.events.append("sync")

    def generate(self, prompts, images, num_generations, profiler):
        self.events += ["generate"] * (self.events[-1] != "generate")
        replies = [[500 + 100 * at, 2] for at in range(len(prompts))]
        return prompts, replies, [[[-10.5], [-11.0]] for _ in prompts], None, None


def test_with_vllm_each_step_sends_the_weights_first_and_trains_on_its_logprobs():
    trainer = kuhn(arguments(max_steps=2))
    trainer.use_vllm, trainer.vllm_generation, trainer._last_loaded_step = True, StandInForVllm(), -1
    trainer.train()
    assert trainer.vllm_generation.events == ["sync", "generate"] * 2
    assert {logprob for row in trainer.trained for logprob in row.logprobs} == {0, -10.5, -11.0}


def test_an_error_in_generation_passes_through_and_stops_the_matches():
    with pytest.raises(ZeroDivisionError):
        kuhn(arguments(), script=lambda ids: 1 / 0).train()
    assert [record.end.status for record in records("out/game_logs")] == ["stopped"] * 2


@pytest.mark.parametrize(
    ("args", "env", "options", "message"),
    [
        ({}, {"group_size": 8}, {}, "group_size is 8 in the config, but num_generations is 2"),
        ({}, {"max_reply_tokens": 9}, {}, "max_reply_tokens is 9 in the config, but max_completion_length is 6"),
        ({"max_completion_length": 5000}, {}, {}, "does not fit"),
        ({"loss_type": "grpo"}, {}, {}, "loss_type. Set it to 'dapo'"),
        ({"top_p": 0.9}, {}, {}, "top_p. Set it to 1"),
        ({"max_steps": -1}, {}, {}, "Set max_steps"),
        ({}, {}, {"reward_funcs": [len]}, "takes the place of reward_funcs"),
    ],
)
def test_bad_input_names_the_fix(args, env, options, message):
    with pytest.raises(SetupError, match=message):
        GRPOTrainer(tiny_model(), kuhn_poker.SPEC, {"env": env}, args=arguments(**args), **options).train()
