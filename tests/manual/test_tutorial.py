"""The tutorial's commands, as a shell runs them. A fake endpoint stands in for a host and for vLLM."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.play.commands import NO_ORDERS, Play
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records, trained_spans, until
from tests.support.servers import RolloutServer, free_port
from tests.support.shared import ROOT


def blocks(step):
    """A step's commands, less those that install, start vLLM, or name the reader's own servers."""
    (page,) = (ROOT / "docs" / "tutorial").glob(f"{step}-*.md")
    found = re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
    return [block for block in found if not block.startswith(("pip ", "export ", "VLLM_"))]


@contextmanager
def shell(step, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}
    with Path("output").open("w") as log:
        command = ["bash", "-e", "-o", "pipefail", "-c", "".join(blocks(step))]
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
        assert process.wait(3600) == 0, Path("output").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def follow(step, **variables):
    with shell(step, **variables):
        pass
    return Path("output").read_text()


def ratings(folder):
    return json.loads(Path(folder, "ratings.json").read_text())["ratings"]


def test_1_bots_and_a_replay():
    assert "Spring 1902. You are FRANCE." in follow(1) and Path("pages/index.html").exists()
    assert ratings("tournaments/diplomacy")["random"]["rating_high"] < 1000


def test_2_play_a_match():
    ((program, game, _, *flags),) = map(shlex.split, blocks(2))
    play = Play(["-m", program, game], *flags).start()
    try:
        play.answer("A MAR - SPA; A PAR - BUR; F BRE - MAO")
        play.answer("A SPA H; F MAO - POR")
        while play.asked()["status"] != "over":
            play.answer(NO_ORDERS)
    finally:
        play.stop()
    (record,) = records()
    assert record.finished and {"SPA", "POR"} <= set(record.steps[-1].frame["state"]["centers"]["FRANCE"])


def test_3_evaluate_a_hosted_model(fake):
    host = fake("openai", model="hosted", key="sk-tutorial-1", context=32768)
    output = follow(3, BASE_URL=host.url, MODEL=host.model, API_KEY=host.key)
    assert "evals/hosted against evals/dumbbot, by score" in output and "INCOMPLETE" not in output
    assert 28 <= sum(len(record.calls) for record in records("evals/hosted/records")) <= 42
    assert ratings("tournaments/hosted")["policy"]["matches"] == 7


def test_4_train_on_a_laptop_and_6_read_the_run():
    steps = re.findall(r"legal orders (\d+)%, sampled from (\S+), .* gap (\S+)", follow(4, PORT=free_port()))
    assert [version for _, version, _ in steps] == ["base", "step-1"]
    assert all(int(legal) >= 70 and float(gap) < 1e-3 for legal, _, gap in steps)
    curve = json.loads(Path("checkpoints/diplomacy/checkpoints.json").read_text())["checkpoints"]
    assert [each["name"] for each in curve] == ["base", "step-1", "step-2"]
    output = follow(6)
    assert "held back by" in output and re.search(r"[1-9]\d+ decisions", output) and "cohorts 1 done" in output


async def test_5_move_to_gpus(fake):
    vllm, server = fake(), RolloutServer()
    with shell(5, BASE_URL=vllm.url, MODEL=MODEL, PORT=server.port) as process:
        await until(lambda: process.poll() is not None or "Waiting for the trainer" in Path("output").read_text())
        assert process.poll() is None, Path("output").read_text()
        server.register_trainer(batch_size=8, num_steps=1)
        assert all(map(trained_spans, await until(server.batch)))
