"""Hearts under the commands that every game has."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from envs.cli.evaluate import evaluate
from envs.cli.main import main
from envs.core.config.source import ConfigSource
from envs.core.shipped import CONFIGS
from envs.hearts.cards import SEATS
from envs.hearts.drawing import DRAWING
from envs.hearts.spec import SPEC
from envs.run.train.serve import serve
from envs.viewer.pages import write_pages
from tests.hearts.support import legal_in, new_game, play_a_legal_card
from tests.support.runs import load, play, records, running, trained_spans, until

AGAINST_BOTS = {"spec": SPEC, "opponent_models": ["duck", "random"]}


async def test_every_choice_is_trained_once_and_a_forced_card_costs_no_call(fake):
    policy = fake(reply=play_a_legal_card)
    sent = await play(policy.entry(), **AGAINST_BOTS)
    spans = [span for group in sent for span in trained_spans(group)]
    assert sorted(spans) == sorted((sample.prompt_ids, sample.ids) for sample in policy.decisions)
    assert all(len(legal_in(sample.prompt)) > 1 for sample in policy.decisions) and len(spans) < 4 * 12
    assert sent[0]["scores"] == [-record.steps[-1].frame["penalties"]["NORTH"] for record in records()]
    assert len({json.dumps(record.start.frame) for record in records()}) == 1


async def test_self_play_gives_each_seat_groups_of_its_own(fake):
    policy = fake(reply=play_a_legal_card)
    sent = await play(policy.entry(), spec=SPEC, training_seats="all", group_size=2)
    assert {group["group_overrides"]["seat"] for group in sent} == set(SEATS)
    assert sum(len(trained_spans(group)) for group in sent) == len(policy.decisions)


async def test_a_silent_model_gets_the_default_and_the_penalty(fake):
    await play(fake(reply=lambda prompt, rng: "pass").entry(), group_size=1, **AGAINST_BOTS)
    outcome = records()[0].outcomes["NORTH"]
    assert outcome.invalid_share == 1 and outcome.score == -outcome.stats["penalty"] - 1


@pytest.mark.parametrize("horizon", [1, 5])
async def test_forks_go_on_to_the_deal_s_end_and_their_scores_add_up(fake, horizon):
    settings = {"training_seats": "NORTH", "max_num_workers": 1, "group_size": 1, "total_steps": 13 // horizon + 1}
    await play(fake(reply=play_a_legal_card).entry(), horizon=horizon, credit="to_go", **settings, **AGAINST_BOTS)
    played = records()
    chain = played[: 1 + next(index for index, record in enumerate(played) if record.end.snapshot is None)]
    assert len(chain) > 2 and [r.setup.start for r in chain[1:]] == [r.end.snapshot for r in chain[:-1]]
    for seat, penalty in chain[-1].steps[-1].frame["penalties"].items():
        assert sum(record.outcomes[seat].score for record in chain) == -penalty


async def test_duck_is_imitated_and_its_records_replay_and_give_starts():
    examples = await play((), policy="duck", game_logs_dir="old", group_size=1, **AGAINST_BOTS)
    (record,) = records("old")
    own = [step.moves["NORTH"].action for step in record.steps if "NORTH" in step.moves]
    assert [example["messages"][-1]["content"] for example in examples] == own
    game = new_game(record.setup.seed)
    for step in record.steps:
        await game.apply({seat: game.decisions()[seat].read(move.action).action for seat, move in step.moves.items()})
        assert game.frame() == step.frame
    middle = record.steps[20]
    source = f"{next(Path('old').iterdir())}#{middle.turn.lower()}"
    await play((), policy="duck", start_positions=source, training_seats="all", spec=SPEC)
    assert records()[0].start.frame["hands"] == record.steps[19].frame["hands"]


async def test_evaluation_plays_each_deal_from_every_seat_and_its_pages_are_drawn():
    await evaluate(SPEC, load((), spec=SPEC, policy="duck", opponent_models="random", eval_episodes=6).config)
    seats_by_deal = defaultdict(list)
    for record in records("evals/hearts/records"):
        seats_by_deal[json.dumps(record.start.frame["hands"])] += record.setup.policy_seats
    assert list(seats_by_deal.values()) == [list(SEATS)] * 2
    overall = json.loads(Path("evals/hearts/metrics.json").read_text())["results"]["all"]
    assert overall["avg_score"] == -overall["avg_penalty"] and overall["avg_turns"] == 13
    assert write_pages(Path("evals/hearts"), Path("out"), game="hearts", drawing=DRAWING).exists()

    frames = [record.start.frame, *(step.frame for step in record.steps)]
    pictures = [DRAWING.draw(before, after) for before, after in zip(frames, [*frames[1:], None], strict=True)]
    deeds = [deed for picture in pictures for own in picture.deeds.values() for deed in own]
    assert sum(deed.remark != "forced" for deed in deeds) == len(record.steps)
    for picture in pictures[:-1]:
        chosen = [card for card in ElementTree.fromstring(picture.markup) if "chosen" in card.get("class")]
        assert len(chosen) == 2  # In the hand, and in the trick.
    assert pictures[-1].caption == "The deal is over"


async def test_serve_sends_groups_to_the_rollout_server(fake, rollout):
    rollout.register_trainer(batch_size=4)
    policy = fake(reply=play_a_legal_card)
    loaded = load(policy.entry(), rollout_server_url=rollout.url, total_steps=1000, max_num_workers=1, **AGAINST_BOTS)
    async with running(serve(loaded)):
        (group,) = await until(rollout.batch)
    assert len(group["scores"]) == 4 and len(trained_spans(group)) > 4


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("hearts-*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_configs_load_with_nothing_unused(path, caplog):
    assert ConfigSource(SPEC, path, {}, {}).load().config.openai and not caplog.text


def test_a_missing_extra_names_its_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(SystemExit, match="2"):
        main(SPEC, ["evaluate", "--env.policy", "duck"])
    assert "pip install '.[hearts]'" in capsys.readouterr().err and not Path("evals").exists()


def test_the_spec_imports_nothing_slow():
    code = "import sys, envs.hearts.spec; print({'pyspiel', 'scipy', 'transformers', 'aiohttp'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
