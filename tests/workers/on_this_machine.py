"""Runs that start a Ray of their own."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.library.support import QUIET, all_rows, sampled_spans, silent
from tests.support.runs import groups, is_running, records, trained_spans, until, write_config
from tests.workers.support import only_in_the_sandbox, started
from turnhall import Arena, SetupError

pytestmark = only_in_the_sandbox
TURNHALL = Path(sys.executable).with_name("turnhall")


def ray_processes():
    commands = [path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")]
    return [command for command in commands if b"/ray/" in command or command.startswith(b"ray::")]


async def test_a_harness_is_trained_through_workers_beside_a_proxy_py(fake):
    Path("proxy.py").write_text("raise SystemExit('the wrong proxy')")
    harness = Path(__file__).parents[2] / "examples/harness.py"
    env = {"command": [sys.executable, str(harness)], "total_steps": 2, "group_size": 2, "use_wandb": False}
    policy = fake(reply=lambda prompt, rng: str(rng.randrange(100)))
    Path("config.yaml").write_text(json.dumps({"env": env, "openai": policy.entry()}))
    with started([TURNHALL, "external", "process", "--config", "config.yaml", "--env.workers", 1]) as run:
        run.finish()
    assert len(records()) == 4 and all(map(trained_spans, written := groups("data/external.jsonl"))) and written
    await until(lambda: not ray_processes())


async def test_it_listens_on_loopback_alone_and_winds_down_when_its_terminal_closes():
    write_config([], policy="dumbbot", max_game_turns=5, total_steps=10**6, workers=2)
    with started([TURNHALL, "diplomacy", "process", "--config", "config.yaml"]) as run:
        await until(lambda: run.alive() and any(path.stat().st_size for path in Path().glob("data/*")))
        listening = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
        assert listening and all("127.0.0.1" in line.split()[3] for line in listening), listening
        os.killpg(run.process.pid, signal.SIGHUP)
        run.finish()
    assert {record.end.status for record in records()} == {"finished", "stopped"}
    unfinished = {record.setup.cohort for record in records() if not record.finished}
    whole = Counter(record.setup.cohort for record in records() if record.setup.cohort not in unfinished)
    assert len({example["match_id"] for example in groups()}) == 4 * sum(count == 4 for count in whole.values())
    await until(lambda: not ray_processes())


async def test_a_tournament_on_workers_has_the_ratings_of_one_without(fake):
    write_config([], models={"m": fake("openai").entry()}, entrants=["m", "dumbbot", "random"], tournament_matches=7)
    for workers in ("0", "1"):
        flags = ["--config", "config.yaml", "--env.workers", workers, "--env.data_dir_to_save_evals", workers]
        with started([TURNHALL, "diplomacy", "tournament", *flags]) as run:
            run.finish()
    assert Path("1/ratings.json").read_text() == Path("0/ratings.json").read_text()
    await until(lambda: not ray_processes())


def descendants(pid):
    children = [int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def has_started(record):
    return '"kind":"start"' in record.read_text()


@pytest.mark.parametrize("game", ["external", "pokemon", "papersseum"])
async def test_no_harness_or_engine_outlives_its_worker(fake, game):
    policy = fake()
    Path("harness.py").write_text("import pathlib, time\npathlib.Path('begun').touch()\ntime.sleep(3600)")
    env = {"command": [sys.executable, "harness.py"]} if game == "external" else {"opponent_models": "random"}
    Path("config.yaml").write_text(json.dumps({"env": env | {"use_wandb": False}, "openai": policy.entry()}))
    with started([TURNHALL, game, "process", "--config", "config.yaml", "--env.workers", 1]) as run:
        await until(lambda: run.alive() and "Worker 1 is process" in run.output)
        policy.delay = lambda: 600 * any(Path("game_logs").glob("*.jsonl"))
        await until(
            lambda: run.alive() and (any(Path().rglob("begun")) or any(map(has_started, Path().glob("game_logs/*"))))
        )
        theirs = descendants(run.worker(1))
        run.kill_worker(1)
        assert theirs
        await until(lambda: run.alive() and not any(map(is_running, theirs)))
        run.process.terminate()
        run.finish()
    await until(lambda: not ray_processes())


async def test_an_arena_plays_the_config_s_policy_on_workers_and_refuses_a_callable(fake):
    async with Arena(
        "diplomacy", {"env": QUIET | {"workers": 1, "eval_episodes": 2}, "openai": fake().entry()}
    ) as arena:
        with pytest.raises(SetupError, match="cannot call a policy"):
            await arena.cohort(silent)
        with pytest.raises(SetupError, match="cannot call a stepped match"):
            arena.match(arena.task(0))
        rows = all_rows(await arena.cohort())
        assert len(rows) == 4 and all(map(sampled_spans, rows)) and (await arena.evaluate())["complete"]
    await until(lambda: not ray_processes())
