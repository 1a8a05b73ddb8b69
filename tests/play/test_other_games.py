"""The games that have no controls of their own, each played in Chromium to its replay page."""

import pytest
from playwright.sync_api import expect

from tests.play.commands import KUHN, refusal_of
from tests.play.pages import LAPTOP, PHONE, assert_fits, click, expect_replay
from tests.support.runs import records
from tests.support.servers import program


def each_turn(page):
    """Yields whenever the person has a new move to make, until the replay opens."""
    turn = ""
    while True:
        page.locator(f'#panel[data-open="true"]:not([data-turn="{turn}"]), #slider').wait_for()
        if "/replay" in page.url:
            return expect_replay(page)
        turn = page.locator("#panel").get_attribute("data-turn")
        assert_fits(page)
        yield


def pick_each_last_choice(page, match):
    picked = []
    for _ in each_turn(page):
        choice = match.asked()["question"]["choices"][-1]
        picked.append(choice["reply"])
        click(page, choice["label"])
    return picked


def own_moves():
    (record,) = records()
    (seat,) = record.setup.policy_seats
    moves = [step.moves[seat] for step in record.steps if seat in step.moves]
    assert record.finished and moves and not any(move.faults for move in moves)
    return [move.action for move in moves]


@pytest.mark.parametrize(
    ("game", "flags", "screen"),
    [
        (KUHN, [], LAPTOP),
        (["-m", "envs.hearts"], [], PHONE),
        (["-m", "envs.pokemon"], ["--env.max_game_turns", 3], LAPTOP),
    ],
    ids=["kuhn", "hearts", "pokemon"],
)
def test_a_game_is_played_by_its_choices(play, visit, game, flags, screen):
    if "envs.pokemon" in game:
        program("node")
    match = play(game, "--env.seed", 1, *flags)
    assert pick_each_last_choice(visit(match, screen), match) == own_moves()


def test_a_turn_can_be_answered_before_the_last_answer_is_acknowledged(play, visit):
    match = play(["-m", "envs.hearts"], "--env.seed", 1)
    page = visit(match)
    page.evaluate("""() => {
        const real = fetch;
        const never = new Promise(() => {});
        fetch = (path, options) => real(path, options).then((got) => (path === "/answer" ? never : got));
    }""")
    assert pick_each_last_choice(page, match) == own_moves()


def test_papersseum_is_played_by_typing(play, visit):
    page, typed = visit(play(["-m", "envs.papersseum"], "--env.match_seconds", 12)), []
    for _ in each_turn(page):
        page.locator("#reply").fill("somewhere")
        click(page, "Send")
        expect(page.locator("#refusal")).to_contain_text("Nothing was sent")
        click(page, "A small loop")
        typed.append(page.locator("#reply").input_value())
        page.reload()
        expect(page.locator("#reply")).to_have_value(typed[-1])
        page.locator("#reply").press("Control+Enter")
    assert own_moves() == typed


def test_a_game_that_another_program_runs_says_that_it_has_no_seat():
    assert "another program runs the matches" in refusal_of(["-m", "envs.external"])
