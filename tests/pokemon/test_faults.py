"""Workers that die or stall, battles that cannot go on, and a machine that is not ready."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envs import SetupError
from envs.pokemon.simulator import install, pool, process
from envs.pokemon.simulator.pool import POOL
from envs.pokemon.spec import SPEC
from proxy.errors import GaveUp
from tests.pokemon.battles import battle, play_on
from tests.support.runs import load, play, records, until


async def frames(seed, trouble=None):
    async with battle(seed) as game:
        first = await play_on(game, 4)
        if trouble:
            os.kill(POOL.workers[0].process.pid, trouble)
        return first + await play_on(game, 4)


@pytest.mark.parametrize("trouble", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_lost_worker_is_replaced_and_its_battles_go_on_the_same(trouble, monkeypatch, caplog):
    calm = [await frames(seed) for seed in range(3)]
    lost, ask = POOL.workers[0].process, process.NodeProcess.ask

    def impatient_with_the_first(self, messages):
        monkeypatch.setattr(process, "STALL_SECONDS", 2 if self is lost else 120)
        return ask(self, messages)

    monkeypatch.setattr(process.NodeProcess, "ask", impatient_with_the_first)
    assert await asyncio.gather(frames(0, trouble), frames(1), frames(2)) == calm
    assert "Replacing a simulator worker" in caplog.text and not Path(f"/proc/{lost.pid}").exists()


async def test_only_the_battle_that_keeps_killing_its_worker_is_given_up(monkeypatch):
    ask = process.NodeProcess.ask

    def deadly(self, messages):
        if any(message["op"] == "play" and message["id"] == cursed for message in messages):
            os.kill(self.pid, signal.SIGKILL)
        return ask(self, messages)

    async with battle(0) as doomed, battle(1) as sound:
        cursed = doomed._battle.number
        monkeypatch.setattr(process.NodeProcess, "ask", deadly)
        failure, played = await asyncio.gather(play_on(doomed, 1), play_on(sound, 1), return_exceptions=True)
    assert isinstance(failure, GaveUp) and "3 workers in a row" in str(failure) and len(played) == 1


async def test_a_battle_in_which_the_simulator_throws_is_void_and_its_log_is_kept(monkeypatch):
    real = pool.Battle.play

    async def throwing(self, choices):
        return await real(self, {"p1": 7} if len(self.inputs) == 2 and len(records()) < 2 else choices)

    monkeypatch.setattr(pool.Battle, "play", throwing)
    await play((), spec=SPEC, policy="random", opponent_models="random", group_size=1, max_game_turns=4)
    (void,), (again,) = ([record for record in records() if record.void == is_void] for is_void in (True, False))
    assert "TypeError" in void.end.reason and not void.outcomes and again.finished
    assert len(void.steps) == 2 and all(step.frame["log"] for step in void.steps)


async def test_finished_and_cancelled_battles_leave_the_worker():
    await frames(0)
    task = asyncio.create_task(frames(1))
    await until(lambda: POOL.workers[0].load or task.done())
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert POOL.workers[0].submit(lambda held: {"op": "count"}).result() == {"battles": 0}


def test_a_second_worker_starts_when_the_first_is_full(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    own = pool.Pool()
    for _ in range(3 * pool.BATTLES_PER_WORKER):
        own._least_busy().load += 1
    assert [worker.load for worker in own.workers] == [1.5 * pool.BATTLES_PER_WORKER] * 2
    own.stop()


OWNER = """
import sys, time
from pathlib import Path
from envs.pokemon.simulator import install, process
process.SCRIPT = Path(sys.argv[1])
node = process.NodeProcess(install.ensure_installed())
node.ask([{"op": "count"}])
print(node.pid, flush=True)
time.sleep(600)
"""
STUCK_AFTER_ONE_REPLY = 'process.stdin.once("data", () => setImmediate(() => { for (;;); }));'


@pytest.mark.parametrize("then", ["", STUCK_AFTER_ONE_REPLY], ids=["idle", "stuck"])
async def test_no_worker_outlives_a_sigkill(then):
    script = Path("worker.cjs").absolute()
    script.write_text(f"require({str(process.SCRIPT)!r}); {then}")
    with subprocess.Popen([sys.executable, "-c", OWNER, script], stdout=subprocess.PIPE) as owner:
        stat = Path(f"/proc/{int(owner.stdout.readline())}/stat")
        assert stat.exists()
        owner.kill()

    def gone():
        try:
            return stat.read_text().split()[2] == "Z"
        except OSError:
            return True

    await until(gone)


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({}, "no `node` on PATH. Install Node.js 18"),
        ({"node": "echo v14.21.3"}, "v14.21.3, which is too old.*Install Node.js 18"),
        ({"node": "exit 1"}, "no working Node.js"),
        ({"node": "echo v20.1.0"}, "no `npm` on PATH"),
        ({"node": "echo v20.1.0", "npm": "echo npm error ENOTFOUND >&2; exit 1"}, "ENOTFOUND\nCheck your network"),
    ],
)
def test_a_machine_that_is_not_ready_is_told_the_fix(programs, message, tmp_path, monkeypatch):
    for name, script in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TURNHALL_CACHE", "cache")
    with pytest.raises(SetupError, match=message):
        install.ensure_installed()
    assert not [*Path().glob("cache/*")]


def test_first_use_installs_once_and_says_so(monkeypatch, caplog):
    def npm(_, folder):
        (folder / "node_modules").symlink_to(real.modules)

    real = POOL.prepare()
    caplog.clear()
    monkeypatch.setenv("TURNHALL_CACHE", "cache")
    monkeypatch.setattr(install, "_run_npm", npm)
    assert install.ensure_installed() == install.ensure_installed() != real
    assert caplog.text.count("First use: installing") == 1


@pytest.mark.parametrize(
    "command",
    [
        *("serve", "process", "evaluate", "doctor", "checkpoints"),
        *("tournament --env.entrants random,policy", "tournament --env.entrants random,step_5"),
        "play --env.opponent_models policy",
    ],
)
def test_a_missing_endpoint_is_named_before_anything_is_installed(command):
    environment = os.environ | {"TURNHALL_CACHE": "cache", "PATH": ""}
    run = subprocess.run([sys.executable, "-m", "envs.pokemon", *command.split()], env=environment, capture_output=True)
    assert b"Pass --openai.base_url URL" in run.stderr and not Path("cache").exists()


def test_without_the_extra_the_fix_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    with pytest.raises(SetupError, match=r"pip install '\.\[pokemon\]'"):
        install.ensure_installed()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "gen9ou"}, "use gen9randombattle or gen4randombattle"),
        ({"horizon": 2}, "set faint_opponent"),
        ({"faint_self": 0.1}, "faint_self"),
    ],
)
def test_bad_settings_are_refused_with_the_fix(settings, message):
    with pytest.raises(SetupError, match=message):
        load((), spec=SPEC, policy="random", **settings)
