"""Running every check at once, and saying what was found."""

import asyncio
import logging
from collections import Counter
from contextlib import aclosing, suppress
from typing import Any

from envs.cli.doctor.findings import Finding, Verdict, as_table
from envs.cli.doctor.forecast import forecast, trial_match
from envs.cli.doctor.replica_exam import NOT_MADE, ReplicaExam
from envs.cli.tables import stdout_console
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.game import Decision
from envs.core.rehearsal import rehearse
from envs.core.spec import GameSpec
from envs.run.assembly import Assembly
from envs.run.models.limits import Limit, check_fit
from envs.run.models.model_set import endpoints_of
from envs.run.play.runner import MatchRunner
from envs.run.sinks.atropos.client import RolloutClient, ServerAway
from envs.run.sinks.atropos.sink import check_batch
from envs.run.train.serve import check_servable
from envs.run.train.sizing import small_batch_warning
from proxy.errors import SetupError
from proxy.tokens.chat import Model

_ROLLOUT_SECONDS = 5


async def doctor(spec: GameSpec[Any], config: Config[EnvConfig]) -> int:
    env = config.env
    logging.getLogger("proxy").setLevel(logging.ERROR)  # The table says it all, once.
    check_servable(env)
    async with Assembly(spec, config) as assembly:
        findings, expected = await _examine(assembly)

    stdout_console().print(as_table(findings))
    source = "that match" if spec.driver else "a game among bots and the replies above"
    print(f"\nExpected for each cohort, from {source}:")
    for name, counts in expected.items():
        print(f"  {name}: {', '.join(f'{count:,} {unit}' for unit, count in counts.items() if count) or 'unknown'}")
    failures = sum(finding.verdict == "FAIL" for finding in findings)
    print(f"\n{failures} check(s) failed." if failures else "\nNo check failed.")
    if any(NOT_MADE in finding.detail for finding in findings):
        print("Some checks were not made: see above.")
    return int(failures > 0)


async def _examine(assembly: Assembly) -> tuple[list[Finding], dict[str, Counter[str]]]:
    """What the checks found, and what a cohort is expected to ask of each model."""
    config, runner, env = assembly.config, assembly.runner, assembly.config.env
    decision = await _first_decision(runner, env)
    models = endpoints_of(config, [POLICY, *config.models])
    exams = [ReplicaExam(assembly, name, endpoint) for name, endpoints in models.items() for endpoint in endpoints]
    with suppress(SetupError):  # Its exam will say so. A download here must not count as a slow endpoint.
        await asyncio.to_thread(assembly.tokenizers.of_policy)
    deadline = asyncio.get_running_loop().time() + env.doctor_timeout
    await asyncio.gather(
        *(
            exam.run(
                runner.wording_of(config, exam.name)(decision), runner.barest_prompts_of(config, exam.name), deadline
            )
            for exam in exams
        )
    )

    played = {exam.name: exam for exam in exams if exam.exchange}
    policy = played[POLICY].model if POLICY in played else None
    findings = [finding for exam in exams for finding in exam.findings]
    if assembly.spec.driver:
        finding, expected = await trial_match(assembly, deadline)
        findings.append(finding)
    else:
        expected = await forecast(runner, config, played)
    return findings + await _rollout_server(runner, env, policy, expected[POLICY]["rows"]), expected


async def _first_decision(runner: MatchRunner, env: EnvConfig) -> Decision[Any]:
    spec = runner.spec
    if spec.driver:
        return next(iter(spec.largest_decisions(for_game(env), runner.prompts)))
    async with aclosing(rehearse(spec, env, runner.prompts, {})) as turns:
        return (await anext(turns))[2]


async def _rollout_server(runner: MatchRunner, env: EnvConfig, policy: Model | None, rows: int) -> list[Finding]:
    def found(check: str, verdict: Verdict, detail: str) -> Finding:
        return Finding(f"rollout server at {env.rollout_server_url}", check, verdict, detail)

    there = found("server", "ok", "it answers")
    async with aclosing(RolloutClient(env, "doctor")) as client:
        try:
            async with asyncio.timeout(_ROLLOUT_SECONDS):
                trainer = await client.trainer()
        except SetupError as error:
            return [found("server", "FAIL", str(error))]
        except (ServerAway, TimeoutError):
            if not client.in_doubt:
                return [there, found("batch", "warn", "No trainer has registered. Start it, and run this again.")]
            fix = "Start `turnhall rollout-server`, or correct rollout_server_url."
            return [found("server", "FAIL", f"It does not answer. {fix}")]
    try:
        check_batch(env, trainer)
        if policy and policy.template and trainer.max_token_len > 0:
            limit = Limit(trainer.max_token_len, "the trainer's max_token_len")
            check_fit(POLICY, policy.template, policy.max_reply_tokens, limit, runner.barest_prompts)
    except SetupError as error:
        return [there, found("batch", "FAIL", str(error))]
    warning = small_batch_warning(env, trainer.batch_size, rows)
    fits = f"group_size {env.group_size} divides the batch of {trainer.batch_size} rows"
    return [there, found("batch", "warn" if warning else "ok", warning or fits)]
