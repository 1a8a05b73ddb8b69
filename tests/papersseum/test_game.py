"""Whole matches through the worker: scores, forks, prompts and the package's own runner."""

import json
from itertools import pairwise

import papersseum
import pytest

from envs import SetupError
from envs.papersseum.actions import Handover, Route
from envs.papersseum.arena import HEADINGS, LONGEST_MATCH_SECONDS, PACKAGE_BOTS, SEATS, SIZE, STEPS_PER_SECOND
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.decision import read_move
from envs.papersseum.spec import SPEC
from envs.run.models.limits import barest_prompts
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.papersseum.matches import MIXED, PROMPTS, opened, play_out, play_turn
from tests.support.fake_endpoint import MODEL

HUNTERS = ("planner", "hunter", "hunter", "hunter", "random")


def test_our_copies_of_the_engine_s_constants_are_true():
    stock = papersseum.constants
    assert (len(SEATS), SIZE, SIZE) == (stock.N_PLAYERS, stock.MAP_H, stock.MAP_W)
    assert (stock.DECISION_HZ, stock.MATCH_SECONDS) == (STEPS_PER_SECOND, LONGEST_MATCH_SECONDS)
    assert set(papersseum.BASELINES) == set(PACKAGE_BOTS)
    assert papersseum.movement.step_delta(HEADINGS.index("east")) == (0, 1)


async def test_the_package_s_bots_play_the_match_that_its_runner_plays(monkeypatch):
    bots = (*PACKAGE_BOTS, "hunter")
    monkeypatch.setattr(papersseum.constants, "TOTAL_TICKS", 14 * papersseum.constants.TICK_HZ)
    stock = papersseum.run_match(5, [papersseum.BASELINES[bot]() for bot in bots])
    async with opened(5, match_seconds=14) as game:
        frames = await play_out(game, bots)
        turns = (await game.snapshot())["turns"]
        assert [[int(turn) for turn in row] for row in zip(*turns, strict=True)] == stock["action_log"]
        assert [own.parts["land"] for own in game.standings().values()] == [
            own["time_avg_coverage"] for own in stock["scores"]
        ]
    assert [frame["second"] for frame in frames] == [6, 12, 14]


async def test_a_fork_goes_on_exactly_from_json_whatever_its_seed():
    async with opened(2, match_seconds=18) as game:
        await play_turn(game)
        snapshot = json.loads(json.dumps(await game.snapshot()))
        prompts = [next(decision.prompts()) for decision in game.decisions().values()]
        rest = await play_out(game)
    async with opened(99, snapshot, match_seconds=18) as fork:
        assert (fork.turn, fork.elapsed) == ("6s", 1)
        assert [next(decision.prompts()) for decision in fork.decisions().values()] == prompts
        assert await play_out(fork) == rest
        assert fork.standings() == game.standings()
    async with opened(99, snapshot, match_seconds=12, decision_seconds=4) as other_rules:
        assert [frame["second"] for frame in await play_out(other_rules)] == [8, 12]


@pytest.mark.parametrize("start", [{}, {"seed": 1, "turns": ["3"] * 5}, {"seed": 1, "turns": ["0", "", "", "", ""]}])
async def test_a_damaged_start_is_refused(start):
    with pytest.raises(SetupError, match="record is damaged"):
        async with opened(0, start):
            pass


async def test_the_score_is_mean_land_less_deaths_and_every_prompt_is_within_the_bound():
    template, config = ChatTemplate(load_tokenizer(MODEL), {}), PapersseumConfig()
    bound = max(map(template.count, barest_prompts(SPEC.largest_decisions(config, PROMPTS))))
    events, earned = [], []
    async with opened(1, death_penalty=2.5) as game:
        while decisions := game.decisions():
            sizes = [template.count(wording) for wording in decisions["p1"].prompts()]
            assert sizes == sorted(sizes, reverse=True) and sizes[-1] <= bound
            events += (await play_turn(game, HUNTERS))["events"]
            earned.append(game.standings()["p1"].parts["land"])
        standings = game.standings()
    assert len(earned) == 10 and all(earlier <= later for earlier, later in pairwise(earned))
    for seat, own in standings.items():
        deaths = sum(event["kind"] == "died" and event["seat"] == seat for event in events)
        assert own.parts == {"land": own.stats["land"], "deaths": -2.5 * deaths}
        assert own.stats["kills"] == sum(event["killer"] == seat for event in events)
    assert any(own.stats["deaths"] for own in standings.values())
    (winner,) = [own for own in standings.values() if own.won]
    assert winner is max(standings.values(), key=lambda own: sum(own.parts.values()))


async def test_planner_s_replies_hold_three_times_the_land_of_no_waypoints():
    async with opened(0, match_seconds=30) as game:
        while decisions := game.decisions():
            replies = dict.fromkeys(SEATS, "<waypoints></waypoints>")
            replies["p1"] = decisions["p1"].write(decisions["p1"].view.position.good_routes["p1"][0])
            readings = {seat: decisions[seat].read(reply) for seat, reply in replies.items()}
            assert not any(reading.faults for reading in readings.values())
            await game.apply({seat: reading.action for seat, reading in readings.items()})
        planner, *idle = (own.stats["land"] for own in game.standings().values())
    assert planner > 3 * max(idle)


async def test_no_reply_hands_the_steering_to_a_bot_though_a_record_can():
    async with opened() as game:
        decision = game.decisions()["p1"]
    for bot in PACKAGE_BOTS:
        written = decision.write(Handover(bot))
        assert read_move(decision, written) == Handover(bot)
        reading = decision.read(written)
        assert isinstance(reading.action, Route) and reading.faults == 1
        assert read_move(decision, decision.write(reading.action)) == Route()


async def test_a_seat_hears_of_its_own_rejections_and_claims_alone():
    async with opened() as game:
        await play_turn(game, MIXED)
        assert all(event.seat == "p3" for event in game.decisions()["p3"].view.events if event.kind == "claimed")
        assert "you claimed" in next(game.decisions()["p1"].prompts())[-1]["content"]
        faulty = game.decisions()["p1"].read("<waypoints>(500,1)</waypoints>").action
        await game.apply(dict.fromkeys(SEATS, Route()) | {"p1": faulty})
        told = [seat for seat, each in game.decisions().items() if "(500,1)" in next(each.prompts())[-1]["content"]]
        assert told == ["p1"]
        assert "(500,1)" not in list(game.decisions()["p1"].prompts())[-1][-1]["content"]
