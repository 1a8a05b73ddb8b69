"""What earlier releases stored. These files are never made anew: every later release must open them whole."""

import json
import shutil
from pathlib import Path

from envs import read_record
from envs.cli.evaluate import evaluate
from envs.core.prompts import Prompts
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.spec import SPEC
from envs.training.rows import rows_of
from tests.rollout_server.posts import group, labels, send
from tests.support.runs import load
from tests.support.servers import RolloutServer, fetch

V1 = Path(__file__).parent / "stored" / "v1"


def test_a_record_opens_whole_and_its_snapshot_plays_on():
    record = read_record(V1 / "record.jsonl")
    lines = [json.loads(line) for line in (V1 / "record.jsonl").read_text().splitlines()]
    events = [record.setup, record.start, *record.calls, *record.steps, record.end]
    assert len(events) == len(lines)
    assert all(any(line.items() <= event.model_dump(mode="json").items() for event in events) for line in lines)
    assert len(rows_of(record, "FRANCE")) == 2
    game = Diplomacy(SPEC.config(), Prompts(SPEC.prompts_dir), record.end.snapshot)
    assert game.decisions()["FRANCE"].view.notes == "Remember Burgundy."


async def test_an_evaluation_is_extended():
    shutil.copytree(V1 / "evaluation", "eval")
    await evaluate(SPEC, load((), policy="hold", eval_episodes=2, data_dir_to_save_evals="eval").config)
    first, _ = Path("eval/samples.jsonl").read_text().splitlines()
    assert json.loads((V1 / "evaluation" / "samples.jsonl").read_text()).items() <= json.loads(first).items()


def test_a_rollout_server_s_queue_goes_on(started):
    server = started(RolloutServer("--dir", shutil.copytree(V1 / "queue", "queue")))
    assert server.status_of(0).items() >= {("current_step", 1), ("self_queue_size", 2)}
    assert labels(fetch(f"{server.url}/batch?step=1")["batch"]) == [1, 2]
    posted = [group(label, 0, cohort="c0") for label in (1, 2, 3, 4)]
    assert send(server, "/scored_data_list", posted, Idempotency_Key="first")[0] == 200
    received = server.drain()
    assert [each.items() <= whole.items() for each, whole in zip(posted[2:], received, strict=True)] == [True, True]
