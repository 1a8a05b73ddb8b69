"""For a game that is run from outside: one real match, or as much of it as there is time for."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress

from envs.cli.doctor.findings import Finding, Verdict
from envs.core.config.parts import POLICY
from envs.core.recorder import Recorder
from envs.run.assembly import Assembly
from envs.run.train.scheduler import Scheduler
from proxy.errors import SetupError


async def trial_match(assembly: Assembly, deadline: float) -> tuple[Finding, dict[str, Counter[str]]]:
    """What was found, and what a cohort of such matches would ask of each model."""
    env = assembly.config.env
    setup = Scheduler(assembly.spec, env, assembly.runner.prompts).next_cohort(assembly.config)[0]
    recorder = Recorder(setup, None)
    record, totals = recorder.record, defaultdict[str, Counter[str]](Counter)

    def found(verdict: Verdict, detail: str) -> tuple[Finding, dict[str, Counter[str]]]:
        return Finding("the harness", "match", verdict, detail), totals

    try:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await assembly.connect([POLICY, *env.training_opponents], needs_ids=True)
                await assembly.runner.play_match(recorder, assembly.pools.current)
    except SetupError as error:
        return found("FAIL", str(error))
    called = ", ".join(dict.fromkeys(call.seat for call in record.calls)) or "nobody"
    if record.end and record.void:
        return found("FAIL", f"It was void: {record.end.reason}")
    if not record.finished:
        return found("warn", f"It had called {called} when time ran out. To see it to the end, run `process`.")
    for call in record.calls:
        one_match = {"calls": 1, "prompt tokens": call.prompt_tokens, "reply tokens": call.reply_tokens}
        totals[call.model].update({name: count * env.group_size for name, count in one_match.items()})
    totals[POLICY]["rows"] = env.group_size * len({(call.seat, call.row) for call in record.calls if call.tokens})
    return found("ok", f"it called {called}, and left a score for each trained seat")
