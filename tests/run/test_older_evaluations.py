"""An evaluation from before a correction opens, but is not extended or compared across it without a word."""

import json
import re
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.compare import compare_folders
from envs.diplomacy.spec import SPEC
from envs.evaluation.corrections import REVISION
from envs.viewer.pages import write_pages
from tests.run import test_evaluate
from tests.run.test_evaluate import samples
from tests.support.fake_endpoint import MODEL
from tests.support.families import serve_as, stand_in_tokenizer
from tests.support.runs import groups, play, records
from tests.test_stored_formats import V1

evaluated = partial(test_evaluate.evaluated, prompt_style="legacy")


def released(name, url=None):
    """A copy of what the first release stored, as if it had been played at `url`."""
    shutil.copytree(V1 / name, "old")
    identity = Path("old/evaluation.json")
    identity.write_text(re.sub(r"http://127[^\"]*", url or "", identity.read_text()))


def edit(folder, **changes):
    path = Path(folder, "evaluation.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


async def test_with_only_a_base_url_an_evaluation_sees_the_prompts_and_rows_of_training(fake):
    policy = fake(reply=lambda prompt, rng: "<orders>A PAR - BUR</orders>")
    await play({"base_url": policy.url}, group_size=1, max_game_turns=3)
    await evaluated({"base_url": policy.url}, eval_episodes=1, max_game_turns=3)
    trained, tested = (
        [(c.row, c.tokens) for c in records(folder)[0].calls] for folder in ("game_logs", "eval/records")
    )
    assert trained == tested and len({row for row, _ in tested}) < len(tested) and tested[0][1]


async def test_one_that_the_correction_touches_opens_but_is_not_extended_or_compared_in_silence(fake, caplog):
    entry = {"base_url": fake().url}
    released("evaluation-of-an-unnamed-model", entry["base_url"])
    before = samples("old")
    assert write_pages(Path("old"), Path("pages"), game=SPEC.name, drawing=SPEC.drawing).is_file()
    assert (await evaluated(entry, "old", eval_episodes=1))["config_general"]["transcript"] == "fresh"
    with pytest.raises(SetupError, match=r"begun before a correction.*Name a new folder"):
        await evaluated(entry, "old", eval_episodes=2)
    assert samples("old") == before
    await evaluated(entry, "new", eval_episodes=1)
    await evaluated((), "bot", eval_episodes=1, policy="hold")
    compare_folders(SPEC, [Path("old"), Path("bot")])
    assert "correction" not in caplog.text
    compare_folders(SPEC, [Path("new"), Path("old")])
    assert "old was played before a correction, and new after it" in caplog.text


@pytest.mark.parametrize(
    ("kind", "model", "entry", "env"),
    [
        ("openai", "hosted", {"model_name": "hosted"}, {}),
        ("vllm", MODEL, {"model_name": MODEL}, {"transcript": "fresh"}),
        ("vllm", MODEL, {"tokenizer_name": MODEL}, {"transcript": "fresh"}),
    ],
)
async def test_one_that_it_does_not_touch_goes_on(fake, caplog, kind, model, entry, env):
    entry = {"base_url": fake(kind, model=model).url, **entry}
    await evaluated(entry, "new", eval_episodes=1, **env)
    shutil.copytree("new", "old")
    edit("old", revision=0, tokenizer=None)
    compare_folders(SPEC, [Path("old"), Path("new")])
    assert (await evaluated(entry, "old", eval_episodes=2, **env))["results"]["all"]["num_completed"] == 2
    assert (
        "correction" not in caplog.text and json.loads(Path("old/evaluation.json").read_text())["revision"] == REVISION
    )


@pytest.mark.parametrize(
    "as_stored",
    [
        {"reply": "<|channel|>analysis<|message|>A PAR - BUR"},
        {"reply": ""},
        {"finish": "length", "reply_tokens": 9},
        {"cost": 0.1, "reasoning_tokens": 4000},
    ],
)
async def test_one_that_holds_a_reply_which_was_misread_is_not_extended(fake, as_stored):
    entry = fake("openai", model="hosted").entry()
    await evaluated(entry, "old", eval_episodes=1)
    edit("old", revision=1)
    (path,) = Path("old/records").iterdir()
    lines = [line | as_stored if line["kind"] == "call" else line for line in groups(path)]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    with pytest.raises(SetupError, match="before a correction: thinking in other markers"):
        await evaluated(entry, "old", eval_episodes=2)


async def test_one_whose_policy_ran_past_its_turn_is_not_extended(fake):
    policy = fake()
    name = serve_as(policy, stand_in_tokenizer(policy.tokenizer.chat_template), "<|im_end|>")
    await evaluated(policy.entry(), "old", eval_episodes=1, tokenizer_name=name)
    edit("old", revision=1, template_quirks=[])
    with pytest.raises(SetupError, match="before a correction: the policy now stops"):
        await evaluated(policy.entry(), "old", eval_episodes=2, tokenizer_name=name)


async def test_one_that_stored_a_secret_goes_on_and_does_not_show_it(fake):
    entry = fake("openai", model="hosted").entry(extra_body={"accessToken": "hunter22"})
    await evaluated(entry, "old", eval_episodes=1)
    policy = json.loads(Path("old/evaluation.json").read_text())["policy"]
    edit("old", policy=policy | {"extra_body": entry["extra_body"]})
    assert (await evaluated(entry, "old", eval_episodes=2))["results"]["all"]["num_completed"] == 2
    assert "hunter22" not in Path("old/evaluation.json").read_text()


async def test_one_from_after_a_correction_that_we_do_not_know_is_not_extended_either(caplog):
    for folder in ("ours", "later"):
        await evaluated(folder=folder, policy="hold")
    edit("later", revision=REVISION + 1)
    compare_folders(SPEC, [Path("ours"), Path("later")])
    assert "a later release than this one" in caplog.text
    with pytest.raises(SetupError, match="Upgrade turnhall"):
        await evaluated(folder="later", policy="hold", eval_episodes=5)


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
async def test_compare_leaves_out_a_measure_that_one_side_lacks(capsys, order):
    await evaluated(folder="a", policy="hold")
    shutil.copytree("a", "b")
    path = Path("b/samples.jsonl")
    path.write_text(re.sub(r'"avg_centers":[\d.]+,', "", path.read_text()))
    capsys.readouterr()
    compare_folders(SPEC, [*map(Path, order)])
    out = capsys.readouterr().out
    assert "Left out, since only one has them: centers." in out and not re.search(r"centers +[+-]", out)


async def test_a_server_that_fails_at_start_up_does_not_turn_an_evaluation_into_text(fake):
    policy = fake()
    policy.fault = lambda body: 500 if "prompt" in body else None
    with pytest.raises(SetupError, match="Every replica of policy is down"):
        await evaluated({"base_url": policy.url})


@pytest.mark.parametrize(
    ("reply", "env", "correction"),
    [
        ("<orders>\nA PAR H\nA MOS - LON\n</orders>", {}, None),
        ("<orders>\nA PAR H\n</orders>", {"negotiation_rounds": 1}, "press no longer dilutes"),
        ("I would not play\nA PAR H", {}, "read more carefully"),
        ("<orders>\nA PAR H\n" + "hmm " * 99, {"max_reply_tokens": 20}, "read more carefully"),
    ],
)
async def test_press_and_loose_replies_are_touched_and_plain_ones_are_not(fake, reply, env, correction):
    entry = fake(reply=lambda prompt, rng: reply).entry()
    await evaluated(entry, "old", eval_episodes=1, **env)
    edit("old", revision=3)
    with pytest.raises(SetupError, match=correction) if correction else nullcontext():
        assert (await evaluated(entry, "old", eval_episodes=2, **env))["results"]["all"]["num_completed"] == 2


async def test_one_that_was_begun_with_the_older_prompts_is_told_how_to_finish(fake):
    entry = fake().entry()
    await evaluated(entry, eval_episodes=1)
    edit("eval", revision=0)
    with pytest.raises(SetupError, match=r"finish it with --env\.prompt_style legacy"):
        await evaluated(entry, eval_episodes=2, prompt_style="compact")
    await evaluated(entry, eval_episodes=2)
    assert len(samples()) == 2
