"""Games from outside our packages: how they are found, checked and configured."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import Field

import turnhall
from envs.core.config.own_settings import _REDEFINABLE
from envs.core.config.schema import for_game
from envs.core.config.source import ConfigSource
from examples import kuhn_poker
from tests.support import broken_games
from tests.support.runs import records
from turnhall import Arena, EnvConfig, Own, Public, SetupError

BOTS = ["--env.policy", "bold", "--env.opponent_models", "random", "--env.use_wandb", "false"]
opened_with = []


class Awkward(EnvConfig):
    stake: int
    workers: int = 3
    ray_address: str = "no address"
    credit: int = 100
    horizon: Own[int] = 10
    batch_size: int = 5
    max_reasoning_tokens: int = 9
    start_token: str = "hidden-by-name"
    judge_api_key: str
    api_keys: dict[str, str] = Field({"judge": "sk-the-judge-s"})
    password: int = 20261225987
    end_token: Public[str] = "END"
    group_size: int = Field(2, ge=1)


def awkward(spec=kuhn_poker.SPEC):
    return replace(spec, config=Awkward, open=lambda env, *rest: opened_with.append(env) or spec.open(env, *rest))


AWKWARD = awkward()
NEEDED = {"stake": 2, "judge_api_key": "sk-the-judge-s"}
NEEDED_FLAGS = [word for name, value in NEEDED.items() for word in (f"--env.{name}", str(value))]


def command(*arguments, spec=AWKWARD):
    with pytest.raises(SystemExit) as ending:
        turnhall.main(spec, arguments)
    return ending.value.code


def launch(*arguments, **variables):
    words = [sys.executable, "-m", "turnhall", *arguments]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)


def test_a_game_is_named_by_its_module_or_by_an_entry_point():
    shutil.copy(kuhn_poker.__file__, "my_poker.py")
    assert launch("my_poker:SPEC", "evaluate", *BOTS).returncode == 0 and len(records("evals/kuhn/records")) == 10
    assert "no game named 'poker'" in launch("poker", "prompt").stderr
    Path("site/poker-1.dist-info").mkdir(parents=True)
    Path("my_poker.py").rename("site/my_poker.py")
    Path("site/poker-1.dist-info/METADATA").write_text("Name: poker\nVersion: 1\n")
    entries = "[turnhall.games]\npoker = my_poker:SPEC\nbroken = gone:SPEC\ndiplomacy = my_poker:SPEC\n"
    Path("site/poker-1.dist-info/entry_points.txt").write_text(entries)
    path = {"PYTHONPATH": os.pathsep.join(["site", os.environ.get("PYTHONPATH", "")])}
    assert "Pass or bet?" in launch("Poker", "prompt", **path).stdout and "poker" in launch("--help", **path).stdout
    assert "You are FRANCE" in launch("diplomacy", "prompt", **path).stdout
    refused = launch("broken", "prompt", **path)
    assert refused.returncode == 2 and refused.stderr.count("\n") == 1 and "from gone:SPEC" in refused.stderr


def test_own_settings_work_whatever_their_names(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    given = [*NEEDED_FLAGS, *BOTS, "--env.workers", "4", "--env.batch_size", "6"]
    assert command("process", *given, "--env.total_steps", "1") == command("prompt", *given) == 0
    assert command("serve", "--help") == 0 and "(required)" in capsys.readouterr().out
    own = {"workers": 4, "credit": 100, "horizon": 10, "batch_size": 6, "max_reasoning_tokens": 9, "end_token": "END"}
    assert own.items() <= dict(opened_with[-1]).items() and not opened_with[-1].thinking_mode
    assert len(records()) == 2 and own.items() <= records()[0].setup.config["env"].items()
    assert records()[0].setup.horizon is None
    assert command("evaluate", *given) == command("evaluate", *given, "--env.data_dir_to_save_evals", "b") == 0
    assert command("compare", "evals/kuhn", "b") == command("replay", "b", "--out", "pages") == 0
    assert command("evaluate", *given, "--env.workers", "5") == 2
    assert command("evaluate", *BOTS) == 2
    out, err = capsys.readouterr()
    assert "workers is 4 in one and 5 in the other" in err and "env.stake: it is required" in err
    assert "env.start_token is named like a secret" in err
    everything = out + err + "".join(path.read_text() for path in Path().rglob("*.*") if path.is_file())
    assert "sk-the-judge-s" not in everything and "hidden-by-name" not in everything and "20261225987" not in everything


async def test_a_record_that_hides_a_required_setting_is_still_a_start():
    spec, config = awkward(broken_games.FORKING), NEEDED | {"policy": "bold", "opponent_models": "bold"}
    spec = replace(
        spec, config=type("Forking", (EnvConfig,), {"__annotations__": {"stake": int, "judge_api_key": str}})
    )
    async with Arena(spec, {"env": config | {"game_logs_dir": "old"}}) as arena:
        await arena.cohort()
    opened_with.clear()
    async with Arena(spec, {"env": config | {"stake": 3, "start_positions": "old"}}) as arena:
        assert json.loads(arena.task(0))["start"]
    assert (opened_with[0].stake, opened_with[0].judge_api_key) == (2, NEEDED["judge_api_key"])


def test_a_game_s_setting_wins_over_every_core_setting_that_came_after_the_first_release():
    later = EnvConfig.model_fields.keys() - set(_REDEFINABLE)
    assert len(_REDEFINABLE) == 52 and "workers" in later
    for name in later:
        own = type("Game", (EnvConfig,), {"__annotations__": {name: int}, name: 1})
        env = ConfigSource(replace(kuhn_poker.SPEC, config=own)).build({"env": {name: 2}})[0].env
        assert (getattr(env, name), getattr(for_game(env), name)) == (getattr(EnvConfig(), name), 2)


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_setting_that_a_property_would_hide_is_refused():
    own = type("Game", (EnvConfig,), {"__annotations__": {"template_kwargs": int}, "template_kwargs": 1})
    with pytest.raises(SetupError, match="template_kwargs is hidden by a property"):
        Arena(replace(kuhn_poker.SPEC, config=own))


def test_check_game_takes_them_too():
    assert turnhall.check_game(AWKWARD, NEEDED) is None


NOTEBOOK = """
import ast, asyncio, pathlib, sys, turnhall
def cell(source):
    if waiting := eval(compile(source, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), globals()):
        asyncio.run(waiting)
cell(pathlib.Path(sys.argv[1]).read_text().partition("if __name__")[0])
cell('''
import dataclasses
class Stakes(turnhall.EnvConfig):
    stake: int = 1
SPEC = dataclasses.replace(SPEC, config=Stakes)
await asyncio.sleep(0)
turnhall.check_game(SPEC)
print("passed")
turnhall.check_game(dataclasses.replace(SPEC, open=lambda *given: nullcontext(Kuhn(hash("a") + given[2]))))
''')
"""


def test_check_game_in_a_notebook_has_a_running_loop_and_no_file():
    run = subprocess.run([sys.executable, "-c", NOTEBOOK, kuhn_poker.__file__], capture_output=True, text=True)
    assert run.stdout == "passed\n" and "One seed must give one match" in run.stderr and "went otherwise" in run.stderr


async def test_a_command_runs_in_an_event_loop_and_in_a_thread():
    assert command("evaluate", *BOTS, spec=kuhn_poker.SPEC) == 0
    assert await asyncio.to_thread(command, "process", *BOTS, "--env.total_steps", "2", spec=kuhn_poker.SPEC) == 0
    assert (len(records("evals/kuhn/records")), len(records())) == (10, 8)
