"""What earlier releases stored. These files are never made anew: every later release must open them whole."""

import json
import shutil
from pathlib import Path

import pytest

from envs import read_record
from envs.cli.checkpoints import checkpoints
from envs.cli.evaluate import evaluate
from envs.cli.tournament import tournament
from envs.core.prompts import Prompts
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.spec import SPEC
from envs.training.rows import rows_of
from tests.rollout_server.posts import group, labels, send
from tests.support.runs import load
from tests.support.servers import RolloutServer, fetch
from turnhall import Arena

V1 = Path(__file__).parent / "stored" / "v1"


@pytest.mark.parametrize("path", sorted(V1.glob("record*.jsonl")), ids=lambda path: path.stem)
def test_a_record_opens_whole(path):
    record, lines = read_record(path), [json.loads(line) for line in path.read_text().splitlines()]
    events = [record.setup, record.start, *record.calls, *record.steps, record.end]
    assert len(events) == len(lines)
    assert all(any(line.items() <= event.model_dump(mode="json").items() for event in events) for line in lines)


async def test_a_task_plays_on_from_its_position_and_its_deals():
    asks, settings = [], {"max_game_turns": 2, "negotiation_rounds": 1}
    async with Arena("diplomacy", {"env": settings}) as arena:
        episode = await arena.play((V1 / "task.json").read_text(), lambda ask: asks.append(ask) or "")
    assert episode.void is None and asks[0].turn == "F1901M"
    assert {verdict["seat"] for verdict in episode.record.steps[0].frame["promises"]} >= {"AUSTRIA", "ENGLAND"}


def test_a_record_s_snapshot_plays_on():
    record = read_record(V1 / "record.jsonl")
    assert len(rows_of(record, "FRANCE")) == 2
    game = Diplomacy(SPEC.config(), Prompts(SPEC.prompts_dir), record.end.snapshot)
    assert game.decisions()["FRANCE"].view.notes == "Remember Burgundy."


async def test_an_evaluation_is_extended():
    shutil.copytree(V1 / "evaluation", "eval")
    await evaluate(SPEC, load((), policy="hold", eval_episodes=2, data_dir_to_save_evals="eval").config)
    first, _ = Path("eval/samples.jsonl").read_text().splitlines()
    assert json.loads((V1 / "evaluation" / "samples.jsonl").read_text()).items() <= json.loads(first).items()


async def test_a_tournament_keeps_its_ratings_and_takes_a_newcomer():
    shutil.copytree(V1 / "tournament", "t")
    settings = {"max_game_turns": 1, "tournament_matches": 7, "data_dir_to_save_evals": "t"}
    await tournament(SPEC, load((), entrants=["hold", "random"], **settings).config)
    old, new = (json.loads((folder / "ratings.json").read_text()) for folder in (V1 / "tournament", Path("t")))
    assert new["ratings"]["random"] == pytest.approx(old.pop("ratings")["random"], abs=1) and old.items() <= new.items()
    await tournament(SPEC, load((), entrants=["hold", "random", "dumbbot"], **settings).config)
    assert json.loads(Path("t/ratings.json").read_text())["ratings"]["hold"]["matches"] == 14


async def test_checkpoints_that_are_no_longer_served_stay_on_the_curve(fake):
    shutil.copytree(V1 / "checkpoints", "c")
    server = fake()
    server.adapters = ["step_9"]
    await checkpoints(SPEC, load(server.entry(), eval_episodes=1, data_dir_to_save_evals="c").config)
    old, new = (json.loads((each / "checkpoints.json").read_text()) for each in (V1 / "checkpoints", Path("c")))
    assert [each["name"] for each in new["checkpoints"]] == ["base", "step_5", "step_9"]
    assert new["checkpoints"][1]["results"] == old["checkpoints"][0]["results"]


def test_a_rollout_server_s_queue_goes_on(started):
    server = started(RolloutServer("--dir", shutil.copytree(V1 / "queue", "queue")))
    assert server.status_of(0).items() >= {("current_step", 1), ("self_queue_size", 2)}
    assert labels(fetch(f"{server.url}/batch?step=1")["batch"]) == [1, 2]
    posted = [group(label, 0, cohort="c0") for label in (1, 2, 3, 4)]
    assert send(server, "/scored_data_list", posted, Idempotency_Key="first")[0] == 200
    received = server.drain()
    assert [each.items() <= whole.items() for each, whole in zip(posted[2:], received, strict=True)] == [True, True]
