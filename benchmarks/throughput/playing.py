"""What playing costs under `process`."""

import asyncio
import statistics
import subprocess
import time

import openai

from benchmarks.throughput.endpoint import endpoint
from benchmarks.throughput.figure import Figure
from benchmarks.throughput.metered import metered
from tests.support.fake_endpoint import MODEL
from tests.support.runs import COMMAND

GROUP_SIZE = 4
BARE_CALLS = 500


def played(server, matches, **env):
    """The run, and how many calls it made."""
    server.calls()
    entry = {"base_url": server.url, "model_name": MODEL}
    run = metered({"env": {"total_steps": matches // GROUP_SIZE, **env}, "openai": entry})
    return run, len(server.calls())


def bare_call_ms(server):
    """One mid-game prompt at a time, by whichever of the two `openai` clients is cheaper."""
    prompt = subprocess.check_output([*COMMAND, "prompt", "--turn", "S1905M"], text=True)
    request = {"model": MODEL, "messages": [{"role": "user", "content": prompt}], "max_tokens": 512}

    async def cost(client):
        for count in (10, BARE_CALLS):  # The first few load its parts.
            began = time.process_time()
            for _ in range(count):
                if asyncio.iscoroutine(answer := client.chat.completions.create(**request)):
                    await answer
        return 1000 * (time.process_time() - began) / BARE_CALLS

    return min(
        asyncio.run(cost(kind(base_url=server.url, api_key="x"))) for kind in (openai.OpenAI, openai.AsyncOpenAI)
    )


def calls():
    """The machine's speed drifts, so runs and bare calls take turns, and each counts at its best."""
    matches = 16
    with endpoint() as server:
        for seats, trained in (("all", "all seven trained"), ("FRANCE", "one trained")):
            turns = [(bare_call_ms(server), *played(server, matches, training_power=seats)) for _ in range(3)]
            bare, cpu, count = min(turn[0] for turn in turns), min(turn[1].cpu_seconds for turn in turns), turns[0][2]
            ours = 1000 * cpu / count
            details = f"{ours:.2f} ms against {bare:.2f}; {cpu / matches:.2f} CPU s a game; {count} calls"
            yield Figure(f"CPU a call over a bare call's, seven model seats, {trained}", ours / bare, details, 2)


def crowd():
    """Against `random`, the trained seat mostly lives through all ten years, which makes the largest records."""
    matches = 1024
    with endpoint(seconds=(0.2, 4)) as server:
        run, count = played(server, matches, opponent_models=["random"], max_num_workers=matches // GROUP_SIZE)
    details = f"{run.growth_mb:.0f} MB at the peak for {matches} ten-year matches, which made {count} calls"
    yield Figure("MB a match in play", run.growth_mb / matches, details, 0.5)
    details = f"the worst was {run.worst_lag_ms:.0f} ms, with the loop {run.cpu_seconds / run.wall_seconds:.0%} busy"
    yield Figure("The event loop's lag at the 99th percentile, ms", run.lag_p99_ms, details, 50)


def growth():
    """Every unit holds, so that a late year is the same work as an early one, and no game ends before its time."""
    with endpoint(moving=False) as server:
        for name, matches, years in (("matches", 160, 10), ("years", 16, 100)):
            # The machine's speed drifts, so the short run is made before and after.
            before, calls = played(server, 16, opponent_models=["hold"])
            run, count = played(server, matches, opponent_models=["hold"], max_game_turns=years)
            base = statistics.fmean([before.cpu_seconds, played(server, 16, opponent_models=["hold"])[0].cpu_seconds])
            details = f"{run.cpu_seconds:.1f} s against {base:.2f}, for {count / calls:.1f} times the calls"
            yield Figure(f"CPU for ten times the {name}", run.cpu_seconds / base, details, 11)


def workers():
    matches = 256
    env = {
        "policy": "dumbbot",
        "opponent_models": ["dumbbot"],
        "total_steps": matches // GROUP_SIZE,
        "use_wandb": False,
    }
    none, one, two = (matches / metered({"env": env | {"workers": count}}).wall_seconds for count in range(3))
    details = f"{two:.1f} ten-year matches of DumbBots a second, against {one:.1f}; {none:.1f} without workers"
    yield Figure("The rate of two workers over that of one", two / one, details, at_least=1.6)
