"""The command that writes the task file, which needs no trainer."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

import turnhall
from tests.library.support import QUIET, silent
from tests.trainers.slime.driver import write_tasks
from turnhall import tasks


async def test_the_command_writes_the_arena_s_tasks_and_where_the_config_is():
    Path("mine.yaml").write_text(json.dumps({"env": QUIET}))
    flags = ["--config", "mine.yaml", "--count", "2", "--first", "5"]
    subprocess.run(
        [sys.executable, "-m", "turnhall.tasks", "diplomacy", "data/a.jsonl", *flags], check=True, timeout=60
    )
    found = [json.loads(line)["metadata"] for line in Path("data/a.jsonl").read_text().splitlines()]
    async with turnhall.Arena("diplomacy", "mine.yaml") as arena:
        config = str(Path.cwd() / "mine.yaml")
        assert found == [{"game": "diplomacy", "config": config, "task": arena.task(number)} for number in (5, 6)]


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ({"credit": "to_go"}, "credit: to_go"),
        ({"pool_sampling": "hardest", "opponent_pool": [{"opponents": "hold"}]}, "pool_sampling: hardest"),
        ({"horizon": 1}, "Add start_positions"),
        ({"max_game_turn": 1}, "max_game_turn"),
    ],
)
def test_a_config_that_tasks_cannot_serve_is_refused_with_no_file(env, why):
    with pytest.raises(SystemExit, match=why):
        write_tasks("diplomacy", {"env": env})
    assert not Path("tasks.jsonl").exists()


def test_a_horizon_is_taken_with_start_positions():
    async def play():
        config = {"env": QUIET | {"max_game_turns": 2, "game_logs_dir": "starts"}}
        async with turnhall.Arena("diplomacy", config) as arena:
            await arena.play(arena.task(0), silent)

    asyncio.run(play())
    (line,) = write_tasks("diplomacy", {"env": {"horizon": 1, "start_positions": "starts"}})
    assert json.loads(line["metadata"]["task"])["start"]


@pytest.mark.parametrize(("given", "why"), [(["a.parquet"], ".jsonl"), (["a.jsonl", "--count", "0"], "--count from 1")])
def test_bad_arguments_name_the_fix(given, why, capsys):
    with pytest.raises(SystemExit):
        tasks.main(["diplomacy", *given])
    assert why in capsys.readouterr().err.splitlines()[-1]
