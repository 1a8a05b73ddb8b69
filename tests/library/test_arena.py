"""`turnhall.Arena`: its data, its tasks and its manners."""

import asyncio
import gc
import json
import logging
import os
import signal
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoTokenizer

import turnhall
from envs.core.catalog import find_game
from examples import kuhn_poker
from tests.library.support import QUIET, SHORT, all_rows, any_game, sampled_spans, scripted, short, silent
from tests.support.fake_endpoint import END_OF_TURN, MODEL
from tests.support.runs import play, records, until
from tests.support.shared import ROOT
from turnhall import Arena, Sampled, SetupError


def diplomacy(tokenizer=MODEL, **env):
    return Arena("diplomacy", {"env": QUIET | env}, tokenizer)


def children():
    return {pid for path in Path(f"/proc/{os.getpid()}/task").glob("*/children") for pid in path.read_text().split()}


@pytest.mark.parametrize("game", SHORT)
async def test_a_cohort_has_the_same_rows_as_process(game, fake):
    env = short(game) | {"seed": 5}
    sent = await play(fake(reply=any_game).entry(), spec=find_game(game), **env)
    async with Arena(game, {"env": env}, MODEL) as arena:
        episodes = await arena.cohort(scripted())
    theirs = [
        (index, group["group_overrides"]["seat"], ids, masks, logprobs, score, max(advantages, key=abs))
        for group in sent
        for index, (ids, masks, logprobs, score, advantages, is_filler) in enumerate(
            zip(
                *map(group.get, ("tokens", "masks", "inference_logprobs", "scores", "advantages", "overrides")),
                strict=True,
            )
        )
        if not is_filler
    ]
    ours = [
        (
            *(index, seat, row.ids),
            [token if mask else -100 for token, mask in zip(row.ids, row.mask, strict=True)],
            [logprob if mask else 1.0 for logprob, mask in zip(row.logprobs, row.mask, strict=True)],
            *(row.score, row.advantage),
        )
        for index, episode in enumerate(episodes)
        for seat, rows in episode.rows.items()
        for row in rows
    ]
    assert sorted(ours) == sorted(theirs) and any(row.advantage for row in all_rows(episodes))
    assert [episode.record.steps for episode in episodes] == [record.steps for record in records()]


async def test_each_decision_is_trained_once_after_the_very_ids_that_it_was_asked_with():
    policy = scripted(lambda prompt, rng: any_game(prompt, rng).replace("plan", "<|im_end|>"))
    async with diplomacy(max_game_turns=4, max_token_length=2600, opponent_models="dumbbot") as arena:
        episodes = await arena.cohort(policy)
    rows = all_rows(episodes)
    trained = [span for row in rows for span in sampled_spans(row)]
    asked = [(ask.ids, policy.sample(ask.ids, ask.max_tokens, ask.seed).ids) for ask in policy.asks]
    assert sorted(trained) == sorted(asked) and len(episodes) < len(rows) < len(asked)
    assert max(len(row.ids) for row in rows) <= 2600
    for ask in policy.asks:
        assert ask.ids.count(END_OF_TURN) == len(ask.messages) and ask.stop_ids == [END_OF_TURN]
        assert not any("<|im_end|>" in message["content"] for message in ask.messages)
    calls = {(call.seed, call.turn, call.row) for episode in episodes for call in episode.record.calls}
    assert calls == {(ask.seed, ask.turn, ask.row) for ask in policy.asks}


async def test_text_gives_no_row_and_among_ids_it_is_masked():
    ids = scripted()

    async def opening_by_the_book(ask):
        return "<orders>A PAR - BUR</orders><|im_end|>" if ask.turn == "S1901M" else await ids(ask)

    async with diplomacy() as arena:
        text, mixed = [await arena.play(arena.task(0), policy) for policy in (silent, opening_by_the_book)]
    assert (text.void, text.rows, text.scores) == (None, {"FRANCE": []}, {"FRANCE": -0.8})
    ((row,),) = mixed.rows.values()
    assert [prompt for prompt, _ in sampled_spans(row)] == [ask.ids for ask in ids.asks] and row.advantage is None
    assert ids.asks[0].ids.count(END_OF_TURN) == len(ids.asks[0].messages)


async def test_arrays_are_taken_and_a_policy_cannot_spoil_a_row_by_changing_what_it_was_given():
    inner = scripted()

    async def careless(ask):
        sampled = inner.sample(ask.ids, ask.max_tokens, ask.seed)
        ask.ids.extend(sampled.ids)
        ask.messages[-1]["content"] = ""
        return Sampled(np.array(sampled.ids), np.array(sampled.logprobs), version=7)

    async with diplomacy() as arena:
        ((row,),) = (await arena.play(arena.task(0), careless)).rows.values()
    assert len(sampled_spans(row)) >= 2 and row.weight_versions == ["7"] and json.dumps(row.ids)


async def test_a_tokenizer_that_its_owner_goes_on_to_pad_and_truncate_gives_the_same_ids():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    async with diplomacy(tokenizer) as arena, diplomacy() as by_name:
        tokenizer(["a trainer's batch"], padding="max_length", truncation=True, max_length=2)
        ours, expected = [(await each.play(each.task(0), scripted())).rows for each in (arena, by_name)]
    assert ours == expected and ours["FRANCE"]


async def test_a_task_is_a_function_of_the_config_and_its_number_and_plays_as_that_cohort_does():
    env = {"training_seats": "rotate", "opponent_pool": ["dumbbot", "random"], "pool_sampling": "hardest", "horizon": 1}
    async with diplomacy(max_game_turns=3, **env) as arena, diplomacy(max_game_turns=3, **env) as other:
        before = [arena.task(number) for number in range(20)]
        first = await arena.cohort(scripted())
        for _ in range(8):
            await arena.cohort(silent)
        assert before == [arena.task(n) for n in range(20)] == [other.task(np.int64(n)) for n in range(20)]
        played = [await other.play(before[0], scripted(), index) for index in range(4)]
    assert len(set(before)) == 20 and [e.record.steps for e in played] == [e.record.steps for e in first]
    assert turnhall.advantages(played) == [{"AUSTRIA": e.rows["AUSTRIA"][0].advantage} for e in first]


async def test_a_cohort_goes_on_from_a_fork_and_a_task_from_a_start_position():
    async with diplomacy(max_game_turns=3, horizon=1, game_logs_dir="logs") as arena:
        years = [(await arena.cohort(silent))[0].record.steps[-1].turn[1:5] for _ in range(4)]
    assert years == ["1901", "1902", "1903", "1901"] and len(records("logs")) == 16
    async with diplomacy(max_game_turns=3, start_positions=f"{sorted(Path('logs').iterdir())[4]}#F1902M") as arena:
        task = arena.task(0)
    async with diplomacy(max_game_turns=3, save_game_logs=True) as arena:
        twice = await asyncio.gather(arena.play(task, silent), arena.play(task, silent))
    assert [episode.record.steps[0].turn for episode in twice] == ["F1902M"] * 2 and len(records()) == 2


async def test_advantages_are_over_finished_matches_and_never_across_seats():
    policy = scripted()

    async def fails_once(ask):
        if ask.turn == "F1901M" and not failed:
            failed.append(ask)
            raise RuntimeError("out of memory")
        return await policy(ask)

    failed = []
    async with diplomacy(training_seats=["FRANCE", "RUSSIA"], group_size=5, transcript="fresh") as arena:
        episodes = await arena.cohort(fails_once)
    (void,) = [episode for episode in episodes if episode.void]
    assert "out of memory" in void.void and (void.scores, void.rows) == ({}, {})
    for episode, advantages in zip(episodes, turnhall.advantages(episodes), strict=True):
        assert advantages.keys() == episode.scores.keys()
        for seat, score in episode.scores.items():
            scores = [each.scores[seat] for each in episodes if not each.void]
            assert advantages[seat] == pytest.approx((score - statistics.fmean(scores)) / statistics.pstdev(scores))
            assert {row.advantage for row in episode.rows[seat]} == {advantages[seat]}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Sampled([5, 2], [-1.0]), "2 ids but 1 usable logprobs"),
        (Sampled([5, 2], [-1.0, float("nan")]), "1 usable logprobs of 2"),
        (Sampled([5, 2], [-1.0, 3.0]), "1 usable logprobs of 2"),
        (Sampled([], []), "not 1 to 512 token ids"),
        (Sampled([5] * 513, [-1.0] * 513), "not 1 to 512 token ids"),
        (Sampled([10**9], [-1.0]), "the tokenizer has 49152"),
        (Sampled([5, 2, 16, 16], [-1.0, -1.0, 0, 0]), "padding"),
        (Sampled([5.5], [-1.0]), "cannot be interpreted as an integer"),
        (Sampled(np.array([[5, 2]]), [-1.0, -1.0]), "a batch dimension"),
        (Sampled([5], None), "not iterable"),
        (Sampled([5, 2, 2], [-1.0] * 3), "padding"),
        (Sampled([5], [-1.0], "abort"), "neither 'stop' nor 'length'"),
        (None, "NoneType, and neither a Sampled nor text"),
        pytest.param("x" * 1_000_001, "over 1,000,000 characters", id="endless"),
    ],
)
@pytest.mark.parametrize("seat", ["FRANCE", "ITALY"])
async def test_an_answer_that_cannot_be_used_makes_its_own_match_void_and_no_other(answer, reason, seat):
    """Italy is an opponent, whose first ask is shared by the whole cohort."""
    answers = [answer]

    async def policy(ask):
        return answers.pop() if answers and ask.seat == seat else "\ud800"

    async with diplomacy(opponent_models="policy") as arena:
        (void,) = [episode.void for episode in await arena.cohort(policy) if episode.void]
    assert reason in void and f"for {seat} at S1901M" in void


@pytest.mark.parametrize("game", SHORT)
async def test_asks_that_are_due_together_arrive_together(game, monkeypatch):
    monkeypatch.setattr("envs.core.pacer._LONGEST_HOLD_SECONDS", 600)
    waiting, batches, inner = [], [], scripted()

    async def batching(ask):
        waiting.append(ask)
        await asyncio.sleep(0)
        if waiting:
            batches.append(waiting.copy())
            waiting.clear()
        return await inner(ask)

    bots = {"diplomacy": "dumbbot", "hearts": "duck"}.get(game, SHORT[game]["opponent_models"])
    monkeypatch.setattr("envs.core.bot_player._SLOW_SECONDS", 600)
    async with Arena(game, {"env": short(game) | {"opponent_models": bots, "group_size": 6}}, MODEL) as arena:
        episodes = await arena.cohort(batching)
    steps = [list(Counter(call.turn for call in episode.record.calls).values()) for episode in episodes]
    expected = [sum(own[at] for own in steps if at < len(own)) for at in range(max(map(len, steps)))]
    assert [len(batch) for batch in batches] == expected


@pytest.mark.parametrize("game", SHORT)
async def test_a_stepped_match_is_the_match_that_play_gives(game):
    policy = scripted()
    async with Arena(game, {"env": short(game)}, MODEL) as arena:
        played = await arena.play(arena.task(3), scripted())
        async with arena.match(arena.task(3)) as match:
            while asks := await match.asks():
                assert asks == await match.asks()
                with pytest.raises(SetupError, match=r"'nobody' is not due.*Still to answer: \w+"):
                    match.answer("nobody", "")
                with pytest.raises(SetupError, match="not played to its end"):
                    _ = match.episode
                step = next(step for step in played.record.steps if step.turn == next(iter(asks.values())).turn)
                assert list(asks) and set(asks) == {s for s in step.moves if played.record.players[s] == "policy"}
                for seat, ask in asks.items():
                    match.answer(seat, await policy(ask))
    assert (match.episode.rows, match.episode.scores) == (played.rows, played.scores) and all_rows([played])


async def test_answers_that_come_after_a_stepped_match_became_void_do_no_harm():
    async with diplomacy(training_seats="all") as arena, arena.match(arena.task(0)) as match:
        for seat in await match.asks():
            match.answer(seat, Sampled([5], []))
            await asyncio.sleep(0.01)
        assert await match.asks() == {} and "0 usable logprobs" in match.episode.void


@pytest.mark.parametrize("game", SHORT)
async def test_abandoned_matches_leave_no_task_or_process(game):
    async def never(ask):
        asked.append(ask)
        await asyncio.Event().wait()

    tasks, processes, asked = asyncio.all_tasks(), children(), []
    async with Arena(game, {"env": short(game) | {"game_logs_dir": "logs"}}) as arena:
        async with arena.match(arena.task(0)) as match:
            assert await match.asks()
        for call in (arena.cohort, arena.evaluate):
            cancelled = asyncio.create_task(call(never))
            await until(lambda: asked)
            cancelled.cancel()
            with pytest.raises(asyncio.CancelledError):
                await cancelled
            asked.clear()
        assert asyncio.all_tasks() == tasks
        assert await arena.match(arena.task(1)).asks()
    assert asyncio.all_tasks() == tasks and children() <= processes
    assert [record.end.status for record in records("logs")] == ["stopped"] * 6


async def test_opponents_may_be_bots_endpoints_and_callables(fake):
    rival, twin = fake("openai"), scripted()
    players = {"twin": twin, "idler": lambda view, rng: find_game("diplomacy").bots["hold"](view, rng), "d": "DumbBot"}
    config = {"env": QUIET | {"opponent_models": ("Twin", "rival", "idler", "d")}, "models": {"rival": rival.entry()}}
    async with Arena("diplomacy", config, MODEL, players=players) as arena:
        episodes = await arena.cohort(scripted())
        results = await arena.evaluate(scripted())
    assert (
        {call.model for call in episodes[0].record.calls}
        == {"policy", "twin", "rival"}
        == {name.partition("/")[0] for name in results["models"]}
    )
    assert [call.seat for call in episodes[0].record.calls if call.tokens][:1] == ["FRANCE"] == list(episodes[0].rows)
    first_moves = [{s: m for s, m in e.record.steps[0].moves.items() if s != "FRANCE"} for e in episodes]
    assert all(moves == first_moves[0] for moves in first_moves)


async def test_with_no_policy_the_config_s_plays(fake):
    async with Arena("diplomacy", {"env": QUIET, "openai": fake().entry()}) as arena:
        assert (await arena.play(arena.task(0))).rows == (await arena.play(arena.task(0), scripted())).rows
    async with Arena("diplomacy", {"env": QUIET, "openai": fake("openai", model="hosted").entry()}) as arena:
        assert (await arena.play(arena.task(0))).rows == {"FRANCE": []}
        with pytest.raises(SetupError, match="needs the policy's ids"):
            await arena.cohort()
    async with diplomacy(policy="dumbbot") as arena:
        assert (await arena.evaluate())["config_general"]["model_name"] == "dumbbot"


@pytest.mark.parametrize("game", SHORT)
async def test_an_evaluation_is_saved_and_resumed_only_in_a_folder(game):
    policy = scripted()
    async with Arena(game, {"env": short(game) | {"eval_episodes": 2, "opponent_models": "random"}}, MODEL) as arena:
        unsaved = await arena.evaluate(policy)
        assert not any(Path().iterdir())
        saved = await arena.evaluate(policy, "eval")
        policy.asks.clear()
        assert (await arena.evaluate(policy, "eval"))["results"] == saved["results"] == unsaved["results"]
        with pytest.raises(SetupError, match=r"policy.model_name is .*ScriptedPolicy in one and .*silent"):
            await arena.evaluate(silent, "eval")
    assert not policy.asks and saved["complete"] and saved["config_general"]["transcript"] == "grow"
    assert json.loads(Path("eval/metrics.json").read_text())["results"] == saved["results"]


async def test_an_outside_harness_plays_with_a_callable_and_leaves_nothing():
    env = {"command": [sys.executable, str(ROOT / "examples" / "harness.py")], "group_size": 2}
    policy = scripted(lambda prompt, rng: str(rng.randrange(100)))
    async with Arena("external", {"env": env}, MODEL) as arena:
        episodes = await arena.cohort(policy)
    trained = [prompt for row in all_rows(episodes) for prompt, _ in sampled_spans(row)]
    assert trained and sorted(trained) == sorted(ask.ids for ask in policy.asks if ask.seat == "player")
    assert not any(Path().iterdir())


async def test_ids_that_begin_with_the_prompt_are_named():
    async with diplomacy() as arena:
        episode = await arena.play(arena.task(0), lambda ask: Sampled([*ask.ids, 5], [-1.0]))
    assert "begin with the prompt" in episode.void


async def test_a_policy_that_waits_on_something_cancelled_makes_only_its_own_match_void():
    cancelled = [asyncio.get_running_loop().create_future()]
    cancelled[0].cancel()

    async def policy(ask):
        return await cancelled.pop() if cancelled else ""

    async with diplomacy() as arena:
        (void,) = [episode.void for episode in await arena.cohort(policy) if episode.void]
    assert "CancelledError" in void


async def test_a_reply_ends_with_the_template_s_end_of_turn_and_one_that_fills_its_limit_was_cut_off():
    async def endless(ask):
        asks.append(ask)
        return Sampled([500] * ask.max_tokens, [-1.0] * ask.max_tokens)

    asks = []
    async with diplomacy(AutoTokenizer.from_pretrained(MODEL, eos_token="<|endoftext|>"), max_reply_tokens=5) as arena:
        calls = (await arena.play(arena.task(0), endless)).record.calls
    assert asks[0].stop_ids == [0, END_OF_TURN] and {call.finish for call in calls} == {"length"}


async def test_a_second_answer_does_not_fall_on_an_ask_that_was_never_handed_out():
    async with diplomacy() as arena, arena.match(arena.task(0)) as match:
        await match.asks()
        match.answer("FRANCE", "")
        await until(lambda: any(each.ask.turn == "F1901M" for each in match._open))
        with pytest.raises(SetupError, match="not due"):
            match.answer("FRANCE", "")
        assert (await match.asks())["FRANCE"].turn == "F1901M"


async def test_an_evaluation_knows_what_stands_behind_a_player_s_name():
    def terse(ask, style="terse"):
        return "pass"

    config = {"env": {"opponent_models": "rival", "eval_episodes": 2}}
    for folder, rival in (("bot", lambda view, rng=None: "pass"), ("asked", terse)):
        async with Arena(kuhn_poker.SPEC, config, players={"rival": rival}) as arena:
            assert ("rival/default_rate" in (await arena.evaluate(silent, folder))["models"]) == (rival is terse)
    async with Arena(kuhn_poker.SPEC, config, players={"rival": "bold"}) as arena:
        with pytest.raises(SetupError, match=r"rival.bot is .*<lambda> in one and bold in the other"):
            await arena.evaluate(silent, "bot")


async def test_play_warns_too_of_sampling_that_spoils_the_logprobs(fake, caplog):
    async with Arena("diplomacy", {"env": QUIET, "openai": fake().entry(sampling={"top_p": 0.9})}) as arena:
        for _ in range(2):
            await arena.play(arena.task(0))
    assert caplog.text.count("With top_p the policy does not sample") == 1


def manners():
    loggers = [logging.getLogger(name) for name in (None, "envs", "proxy", "transformers", "huggingface_hub")]
    return (
        [(logger.level, logger.propagate, [*logger.handlers], [*logger.filters]) for logger in loggers],
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        (gc.get_threshold(), gc.get_freeze_count()),
        {name: value for name, value in os.environ.items() if "PYTEST" not in name},
    )


async def test_an_arena_leaves_the_process_as_it_was():
    async def watching(ask):
        seen.append(manners())
        return ""

    before, seen = manners(), []
    async with diplomacy(AutoTokenizer.from_pretrained(MODEL)) as arena:
        await arena.cohort(watching)
    assert seen and all(each == before for each in (*seen, manners()))


def test_it_works_in_a_thread_prints_nothing_and_loads_no_more_than_it_needs():
    script = """
import asyncio, sys, threading, turnhall
slow = {"transformers", "wandb", "envs.cli"}
assert not {"envs", *slow} & set(sys.modules)
async def broken(ask): raise RuntimeError
async def use():
    async with turnhall.Arena("diplomacy", {"env": {"max_game_turns": 1}}) as arena:
        await arena.evaluate(lambda ask: "")
        voids.extend(episode.void for episode in await arena.cohort(broken))
voids = []
thread = threading.Thread(target=asyncio.run, args=[use()])
thread.start(), thread.join()
[getattr(turnhall, name) for name in turnhall.__all__]
assert len(voids) == 4 and all(voids) and not slow & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr, list(Path().iterdir())) == (0, "", "", [])


@pytest.mark.parametrize("hider", ["proxy.py", "envs/__init__.py"])
def test_a_user_s_own_package_that_hides_ours_is_named(hider):
    Path(hider).parent.mkdir(exist_ok=True)
    Path(hider).write_text("")
    run = subprocess.run([sys.executable, "-c", "import turnhall"], capture_output=True, text=True)
    assert f"{hider} hides it. Rename that" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"game": "diplomcy"}, "no game named 'diplomcy'. Did you mean diplomacy?"),
        ({"game": "nowhere:SPEC"}, "cannot import nowhere:SPEC"),
        ({"game": "json:loads"}, "json:loads is of type function"),
        ({"config": {"env": {"groupsize": 2}}}, "Did you mean group_size?"),
        ({"config": {"group_size": 2}}, "It belongs under env"),
        ({"config": {"env": {"opponent_models": "nobody"}}}, "no bot or model named 'nobody'"),
        ({"config": "nowhere.yaml"}, "Cannot read the config nowhere.yaml"),
        ({"config": ["env"]}, "a file's name or a dict"),
        ({"tokenizer": object()}, "a name or a transformers tokenizer"),
        ({"tokenizer": "openai-community/gpt2"}, "no chat template"),
        ({"reward": "centers"}, "give a function of a record and a seat"),
        ({"players": {"DumbBot": silent}}, "the policy's or a bot's"),
        ({"players": {"three": lambda position, power, rng: []}}, "takes a view and an rng"),
        ({"players": {"x": silent}, "config": {"env": {"workers": 2}}}, "cannot call players"),
        ({"reward": max, "config": {"env": {"workers": 2}}}, "cannot call reward"),
    ],
)
async def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(SetupError, match=message):
        async with Arena(**{"game": "diplomacy"} | arguments):
            pass


async def test_bad_calls_are_refused_by_name_and_the_arena_goes_on():
    async with diplomacy(None) as arena, Arena(kuhn_poker.SPEC) as kuhn, diplomacy(max_token_length=600) as cramped:
        task = arena.task(0)
        edited = lambda **changes: json.dumps(json.loads(task) | changes)  # noqa: E731
        for call, message in [
            (arena.play(kuhn.task(0), silent), "is for 'kuhn', and the arena plays diplomacy"),
            (arena.play(edited(version=2, seed="new"), silent), "version 2.*Upgrade"),
            (arena.play("[" * 100_000, silent), "This is no task"),
            (arena.play(edited(horizon=-1), silent), "horizon: Input should be greater than 0"),
            (arena.play(0, silent), "A task is JSON text"),
            (arena.play(edited(opponents=["stranger"]), silent), "seats 'stranger'"),
            (arena.play(edited(players={}), silent), "seats are not those of diplomacy"),
            (arena.play(task, silent, -1), "index is -1"),
            (arena.play(task, "dumbbot"), "policy: give an async function"),
            (arena.play(task), "There is no policy"),
            (arena.play(task, lambda ask: Sampled([1], [0])), "Pass tokenizer="),
            (cramped.play(task, silent), "does not fit"),
        ]:
            with pytest.raises(SetupError, match=message):
                await call
        assert not (await arena.play(task, silent)).void
    with pytest.raises(SetupError, match="not open"):
        await arena.cohort(silent)
