"""The full prompt style. TURNHALL_UPDATE_GOLDEN=1 rewrites the golden file, for review in the diff."""

import os
from pathlib import Path

import pytest
from papersseum import constants
from papersseum.state import recount_areas

from envs.core.prompts import Prompts
from envs.papersseum.actions import Route
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.engine.grids import ARENA
from envs.papersseum.engine.pilots import RIGHT, Controller
from envs.papersseum.engine.survey import text_map
from envs.papersseum.reader import read_route
from envs.papersseum.spec import SPEC
from envs.run.models.limits import barest_prompts
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.papersseum.matches import play_turn
from tests.papersseum.test_engine import alone
from tests.support.fake_endpoint import MODEL

GOLDEN = Path(__file__).with_name("golden-full.txt")
CONFIG, FULL = PapersseumConfig(), Prompts(SPEC.prompts_dir, style="full")
RULES = barest_prompts(SPEC.largest_decisions(CONFIG, FULL))[0][0]["content"]


def follow(simulation, route, steps):
    """Steers p1 along the route until it claims land or a head dies, and gives those events."""
    pilot = Controller(0, route)
    for _ in range(steps):
        if events := simulation.step([pilot.turn(simulation.state), *[RIGHT] * 4]):
            return events
    return []


async def test_the_golden_prompt():
    async with SPEC.open(CONFIG, FULL, 1, None) as game:
        await play_turn(game)
        messages = next(game.decisions()["p1"].prompts())
    text = "".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        GOLDEN.write_text(text)
    assert text == GOLDEN.read_text()


async def test_the_largest_decisions_bound_the_real_ones():
    count, sizes = ChatTemplate(load_tokenizer(MODEL), {}).count, []
    bound = max(map(count, barest_prompts(SPEC.largest_decisions(CONFIG, FULL))))
    async with SPEC.open(CONFIG, FULL, 1, None) as game:
        while decisions := game.decisions():
            assert max(map(count, barest_prompts(decisions.values()))) <= bound
            sizes += [count(next(each.prompts())) for each in decisions.values()]
            await play_turn(game)
    print(f"median {sorted(sizes)[len(sizes) // 2]}, largest {max(sizes)}, bound {bound}")


def test_the_worked_example_plays_out_as_it_is_told():
    def corner():
        rows = [row[10:16].translate(str.maketrans("a1", "#@")) for row in text_map(state)[11:16]]
        return "\n".join(f"{44 + 4 * index:3} {row}" for index, row in enumerate(rows))

    state = (simulation := alone((56, 44))).state
    state.owner[:] = -1
    state.owner[56:64, 40:48] = 0
    recount_areas(state)
    assert corner() in RULES
    (claim,) = follow(simulation, read_route(RULES.partition("A good reply:")[2], 8).action, 58)
    assert f"claims {claim.cells_claimed} cells, or {claim.cells_claimed / ARENA.sum():.1%}" in RULES
    assert corner().replace("@", "#") in RULES


def test_the_stated_numbers_are_the_engine_s():
    for phrase in (
        f"circle of {ARENA.sum():,} cells",
        f"covers {constants.BASE_SPEED} cells a second, and {constants.SPEED_STEP} more",
        f"each full {constants.SPEED_STEP_PCT}%",
        f"patch of about {constants.START_AREA_FRAC:.0%}",
        f"{constants.KILL_BOOST_MULT} times as fast for {constants.KILL_BOOST_S} seconds, up to {constants.MAX_SPEED}",
        f"back after {constants.RESPAWN_DELAY_S} seconds",
    ):
        assert phrase in RULES


@pytest.mark.parametrize(("column", "enclosed"), [(30, True), (80, False)])
def test_the_wall_closes_a_pocket_unless_it_reaches_the_grid_s_edge(column, enclosed):
    state = (simulation := alone((30, column))).state
    state.owner[30, :column] = state.owner[:30, column] = 0
    state.owner[~ARENA] = -1
    recount_areas(state)
    assert follow(simulation, Route(((40, column), (40, column + 4))), 80)
    assert (state.owner[22, 22] == 0) == enclosed


def test_a_loop_around_a_head_kills_it_on_its_own_land():
    simulation = alone((60, 50), rival=(50, 60))
    events = follow(simulation, Route(((40, 50), (40, 70), (60, 70), (60, 50))), 90)
    assert ("p2", "died", "p1") in [(event.seat, event.kind, event.killer) for event in events]
