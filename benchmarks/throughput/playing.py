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
BARE_CALLS = 20
# These are not timed: they load the client's parts, and let the server finish the paused run's calls.
WARMING_CALLS = 5


def played(server, matches, in_pauses=None, **env):
    """The run, and how many calls the server got meanwhile."""
    server.calls()
    entry = {"base_url": server.url, "model_name": MODEL}
    run = metered({"env": {"total_steps": matches // GROUP_SIZE, **env}, "openai": entry}, in_pauses)
    return run, len(server.calls())


class BareCalls:
    """Calls with one mid-game prompt, one at a time, by each of the two `openai` clients."""

    def __init__(self, server, runner):
        prompt = subprocess.check_output([*COMMAND, "prompt", "--turn", "S1905M"], text=True)
        self._request = {"model": MODEL, "messages": [{"role": "user", "content": prompt}], "max_tokens": 512}
        self._runner, self.made, self._timed = runner, 0, 0
        self._cpu = {kind(base_url=server.url, api_key="x"): 0.0 for kind in (openai.OpenAI, openai.AsyncOpenAI)}

    def make_some(self):
        self._timed += BARE_CALLS
        for client in self._cpu:
            self._runner.run(self._call(client, WARMING_CALLS))
            self._cpu[client] += self._runner.run(self._call(client, BARE_CALLS))

    @property
    def milliseconds(self):
        """Of the cheaper client."""
        return 1000 * min(self._cpu.values()) / self._timed

    async def _call(self, client, count):
        began = time.process_time()
        for _ in range(count):
            if asyncio.iscoroutine(answer := client.chat.completions.create(**self._request)):
                await answer
        self.made += count
        return time.process_time() - began


def calls():
    """The machine's speed drifts by the second, so the run is paused twice a second for some bare calls."""
    matches = 64
    with endpoint() as server, asyncio.Runner() as runner:
        for seats, trained in (("all", "all seven trained"), ("FRANCE", "one trained")):
            bare = BareCalls(server, runner)
            run, count = played(server, matches, bare.make_some, training_power=seats)
            ours = 1000 * run.cpu_seconds / (count := count - bare.made)
            details = f"{ours:.2f} ms against {bare.milliseconds:.2f}; {count} calls in {matches} games"
            name = f"CPU a call over a bare call's, seven model seats, {trained}"
            yield Figure(name, ours / bare.milliseconds, details, 1.2)


def crowd():
    """Against `random`, the trained seat mostly lives through all ten years, which makes the largest records."""
    matches = 1024
    with endpoint(seconds=(0.2, 4)) as server:
        run, count = played(server, matches, opponent_models=["random"], max_num_workers=matches // GROUP_SIZE)
    details = f"{run.growth_mb:.0f} MB at the peak for {matches} ten-year matches, which made {count} calls"
    yield Figure("MB a match in play", run.growth_mb / matches, details, 0.5)
    details = f"the worst was {run.worst_lag_ms:.0f} ms, with the loop {run.cpu_seconds / run.wall_seconds:.0%} busy"
    yield Figure("The event loop's lag at the 99th percentile, ms", run.lag_p99_ms, details, 50)


def centers(record, seat):
    return len(record.steps[-1].frame["state"]["centers"][seat])


def memory():
    """What else a match can hold. The forks play five years, so that their starts are from the middle of a game."""
    matches, bots = 256, {"opponent_models": ["random"]}
    cases = {
        "six model opponents": (1, {}),
        "a reward of your own": (1, bots | {"scoring": f"{__name__}:centers"}),
        "one-year forks": (5, bots | {"horizon": 1}),
    }
    with endpoint(seconds=(0.2, 2)) as server:
        for name, (rounds, env) in cases.items():
            run, count = played(server, rounds * matches, max_num_workers=matches // GROUP_SIZE, **env)
            details = f"{run.growth_mb:.0f} MB at the peak for {matches} matches at once, which made {count} calls"
            yield Figure(f"MB a match in play, with {name}", run.growth_mb / matches, details)


def press():
    """Three-year forks, as in the shipped config for negotiation, through the first nine years of their games."""
    cohorts, common = 24, {"training_power": "rotate", "horizon": 3, "max_num_workers": 8, "max_token_length": 8192}
    search = {"opponent_models": ["search2"]}
    cases = {
        "DumbBots": {"opponent_models": ["dumbbot"]},
        "search2": search,
        "search2 with two rounds of press": search | {"negotiation_rounds": 2, "bot_press": "mixed"},
    }
    with endpoint() as server:
        for name, env in cases.items():
            run, count = played(server, cohorts * GROUP_SIZE, **common, **env)
            details = f"{1000 * run.cpu_seconds / count:.1f} ms for each of {count} calls; lag {run.lag_p99_ms:.0f} ms"
            yield Figure(f"CPU s a cohort against {name}", run.cpu_seconds / cohorts, details)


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
