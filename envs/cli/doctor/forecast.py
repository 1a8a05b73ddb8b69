"""What a cohort will ask of each model, from a game among bots, or from one real match of an outside harness."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from envs.cli.doctor.findings import Finding, Verdict
from envs.cli.doctor.replica_exam import ReplicaExam
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.recorder import Recorder
from envs.core.rehearsal import rehearse
from envs.core.seating import seat_players, trained_seats
from envs.core.valued_fork import seats_to_draw
from envs.run.assembly import Assembly
from envs.run.play.runner import MatchRunner
from envs.run.train.scheduler import Scheduler
from proxy.calls import Messages
from proxy.errors import SetupError
from proxy.tokens.transcript import Transcript


def _characters(messages: Messages) -> int:
    return sum(len(message["content"]) for message in messages)


async def forecast(
    runner: MatchRunner, config: Config[EnvConfig], exams: Mapping[str, ReplicaExam]
) -> dict[str, Counter[str]]:
    """By model: calls, rows and tokens a cohort. Each reply is taken to be like the one that its exam drew."""
    env, seats = config.env, runner.spec.seats
    trained = trained_seats(env, seats, 0)
    players = seat_players(seats, trained, max(env.training_lineups, key=lambda lineup: lineup.weight).opponents)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    transcripts: dict[str, Transcript] = {}
    is_valued, first_turn = env.credit == "value", None
    async for turn, seat, asked in rehearse(runner.spec, env, runner.prompts, players, 1 if is_valued else env.horizon):
        first_turn = first_turn or turn
        if is_valued and turn != first_turn:
            continue
        exam = exams.get(players[seat])
        if not (exam and exam.model and exam.exchange):
            continue
        decision = runner.wording_of(config, exam.name)(asked)
        model, sample = exam.model, exam.exchange.served.reply
        new_rows = 0
        if model.template and seat in trained:
            transcript = transcripts.setdefault(seat, model.new_transcript(grow=env.transcript != "fresh"))
            prompt = next(filter(None, map(transcript.prompt_for, decision.prompts())))
            transcript.take(prompt, sample)
            prompt_tokens, new_rows = len(prompt.ids), int(not prompt.known)
        else:
            prompt_tokens = (
                sample.prompt_tokens
                * _characters(next(iter(decision.prompts())))
                // _characters(exam.exchange.messages)
            )
        one_match = {"calls": 1, "rows": new_rows, "prompt tokens": prompt_tokens, "reply tokens": sample.reply_tokens}
        totals[exam.name].update({name: count * env.group_size for name, count in one_match.items()})
        if is_valued and seats_to_draw([seat], trained):
            totals[exam.name].update(
                {name: count * env.value_draws for name, count in one_match.items() if name != "rows"}
            )
    return totals


async def trial_match(assembly: Assembly, deadline: float) -> tuple[Finding, dict[str, Counter[str]]]:
    """Play a harness's match until the deadline. Gives what was found, and a forecast for a cohort of such matches."""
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
