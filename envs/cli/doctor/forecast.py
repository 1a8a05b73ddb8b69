"""What a cohort will ask of each model, from a game among bots."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from envs.cli.doctor.replica_exam import ReplicaExam
from envs.core.config.schema import Config, EnvConfig
from envs.core.rehearsal import rehearse
from envs.core.seating import seat_players, trained_seats
from envs.core.valued_fork import seats_to_draw
from envs.run.play.runner import MatchRunner
from proxy.calls import Messages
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
