"""What a seat is shown. TURNHALL_UPDATE_GOLDEN=1 rewrites the golden files, for review in the diff."""

import os
import random
import re
from pathlib import Path

import pytest

from envs import SetupError
from envs.core.prompts import Prompts
from envs.diplomacy.decision import Orders
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.spec import SPEC
from envs.run.models.limits import barest_prompts
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.support.fake_endpoint import MODEL

GOLDEN = Path(__file__).parent / "golden"
PROMPTS = Prompts(SPEC.prompts_dir)
CONFIG = SPEC.config(max_game_turns=12)
NOTES = "Germany promised to leave the Low Countries to me, but I doubt it. Keep the fleet close to home. " * 3


@pytest.fixture(scope="module")
def count():
    return ChatTemplate(load_tokenizer(MODEL), {}).count


async def reply(game, **replies):
    decisions = game.decisions()
    await game.apply({power: decisions[power].read(replies.get(power, "")).action for power in decisions})


async def decisions_of_bot_games(seeds, opponents):
    for seed in seeds:
        game, rng = Diplomacy(CONFIG, PROMPTS), random.Random(seed)
        while decisions := game.decisions():
            actions = {}
            for power, decision in decisions.items():
                yield decision
                orders = SPEC.bots["dumbbot" if power == "RUSSIA" else opponents](decision.view, rng).orders
                actions[power] = decision.read(decision.write(Orders(orders, NOTES))).action
                assert actions[power].orders == orders
            await game.apply(actions)


def check_golden(name, messages):
    text = "".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        (GOLDEN / f"{name}.txt").write_text(text)
    assert text == (GOLDEN / f"{name}.txt").read_text()


async def test_the_golden_prompts():
    game = Diplomacy(CONFIG, PROMPTS)
    check_golden("opening", next(game.decisions()["FRANCE"].prompts()))
    await reply(
        game,
        FRANCE="<orders>A PAR - BUR\nF BRE - ENG\nA MAR - ROM</orders><notes>Trust\nnobody.</notes>",
        GERMANY="A MUN - RUH\nA BER - MUN\nF KIE - HOL",
        ENGLAND="A LVP - WAL\nF EDI - NTH",
        ITALY="A VEN - PIE",
    )
    for shed, messages in enumerate(game.decisions()["FRANCE"].prompts()):
        check_golden(f"autumn-shed-{shed}", messages)
    await reply(game, GERMANY="A RUH - BUR\nA MUN S A RUH - BUR", FRANCE="A MAR - GAS", ITALY="A PIE - MAR")
    check_golden("retreat", next(game.decisions()["FRANCE"].prompts()))
    await reply(game, FRANCE="A BUR R PAR <notes>Italy lied.</notes>")
    check_golden("build", next(game.decisions()["GERMANY"].prompts()))
    check_golden("disband", next(game.decisions()["FRANCE"].prompts()))


async def test_notes_are_capped_replaced_and_private_and_rejections_are_told_once():
    game = Diplomacy(CONFIG, PROMPTS)

    def prompt(power):
        return next(game.decisions()[power].prompts())[-1]["content"]

    await reply(game, FRANCE=f"A PAR - MOS <notes>first {'x' * 999}</notes>")
    assert f"Your notes: first {'x' * 194}\n" in prompt("FRANCE")
    assert '"A PAR - MOS": ' in prompt("FRANCE")
    assert "first" not in prompt("ENGLAND") and "A PAR - MOS" not in prompt("ENGLAND")
    await reply(game, FRANCE="A PAR H")
    assert "Your notes: first" in prompt("FRANCE") and "Rejected" not in prompt("FRANCE")
    await reply(game, FRANCE="<notes>second</notes>")
    assert "Your notes: second\n" in prompt("FRANCE") and "first" not in prompt("FRANCE")


@pytest.mark.parametrize("opponents", ["dumbbot", "random"])
async def test_prompts_keep_to_their_budgets_with_full_notes(count, opponents):
    bound = max(map(count, barest_prompts(SPEC.largest_decisions(CONFIG, PROMPTS))))
    largest = {"in 1901": 0, "with eight units": 0, "bare": 0}
    async for decision in decisions_of_bot_games(range(8), opponents):
        position, units = decision.view.position, len(decision.view.position.units[decision.view.power])
        for name, applies in zip(largest, (position.year == 1901, units == 8, units > 9), strict=True):
            if applies:
                largest[name] = max(largest[name], count(list(decision.prompts())[-1 if name == "bare" else 0]))
    print(largest, "bound:", bound)
    assert 0 < largest["in 1901"] <= 800 and 0 < largest["with eight units"] <= 1800 and 0 < largest["bare"] <= bound


async def test_the_moves_and_supports_shown_are_the_adjudicator_s():
    async for decision in decisions_of_bot_games([0], "random"):
        position, power = decision.view.position, decision.view.power
        if position.phase != "M":
            continue
        shown = []
        for line in next(decision.prompts())[-1]["content"].splitlines():
            if moves := re.fullmatch(r"([AF] \S+) to (.*)", line):
                unit = moves[1]
                shown += [f"{unit} H", *(f"{unit} - {to}" for to in re.findall(r"[A-Z]{3}(?:/.C)?", moves[2]))]
            elif line.startswith(" by convoy to"):
                shown += [f"{unit} - {to} VIA" for to in line.split()[3:]]
            elif line.startswith(" supports"):
                for origins, to in re.findall(r"((?:[A-Z]{3} )+)(?:holding|to (\w+))", line):
                    shown += [f"{unit} S {position.occupant(o)[1]}{to and f' - {to}'}" for o in origins.split()]
        left_out = {order for order in position.legal_orders(power) if " C " not in order} ^ {*shown}
        assert len({*shown}) == len(shown) and all(is_far_fetched(Order.parse(order), position) for order in left_out)


def is_far_fetched(order, position):
    """Whether it supports a voyage that needs another power's fleet."""
    owner = position.occupant(order.target.province)[0]
    alone = Position.from_state({"name": position.name, "units": {owner: [*map(str, position.units[owner])]}})
    return not any(own.startswith(f"{order.target} - {order.destination}") for own in alone.legal_orders(owner))


@pytest.mark.parametrize("style", ["compact", "full"])
@pytest.mark.parametrize(("scoring", "said"), [("sum_of_squares", "square"), ("draw_size", "equally")])
def test_the_scoring_in_use_is_stated(style, scoring, said):
    def system(**settings):
        game = Diplomacy(SPEC.config(**settings), Prompts(SPEC.prompts_dir, style=style))
        return next(game.decisions()["ITALY"].prompts())[0]["content"]

    assert said in system(scoring=scoring) and said not in system() and "18 win" not in system(scoring=scoring)


async def test_the_golden_prompt_in_full():
    game = Diplomacy(CONFIG, Prompts(SPEC.prompts_dir, style="full"))
    await reply(
        game, FRANCE="A MAR - SPA\nA PAR - BUR", GERMANY="A MUN - RUH", ITALY="A VEN - TRI", AUSTRIA="F TRI - ALB"
    )
    check_golden("full", next(game.decisions()["AUSTRIA"].prompts()))
    assert "Retake by autumn or lose: TRI" in next(game.decisions()["AUSTRIA"].prompts())[-1]["content"]
    assert "Stay through autumn to gain: TRI" in next(game.decisions()["ITALY"].prompts())[-1]["content"]


def test_an_override_is_read_once_and_changes_the_hash():
    Path("mine").mkdir()
    Path("mine/board.jinja").write_bytes(b"\xef\xbb\xbfMy {% include '_word.jinja' %} \r\nfor {{ power }}\r\n\r\n")
    Path("mine/_word.jinja").write_text("board")
    prompts = Prompts(SPEC.prompts_dir, Path("mine"))
    Path("mine/board.jinja").write_text("edited")
    text = next(Diplomacy(CONFIG, prompts).decisions()["ITALY"].prompts())[-1]["content"]
    assert "\nMy board \nfor ITALY\n" in text and "A VEN to" in text
    assert len({prompts.hash, PROMPTS.hash, Prompts(SPEC.prompts_dir, Path("mine")).hash}) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bord.jinja", b"", "replaces no prompt.*board.jinja"),
        ("board.txt", b"", "no folder of prompts"),
        ("board.jinja", b"\n{% if %}", "board.jinja, line 2"),
        ("board.jinja", b"caf\xe9", "Save it as UTF-8"),
        ("retreats.jinja", b"{{ nope }}", "retreats.jinja.*'nope' is undefined.*Its variables are"),
    ],
)
def test_a_broken_override_is_found_at_start_up(name, content, message):
    Path("mine").mkdir()
    Path("mine", name).write_bytes(content)
    with pytest.raises(SetupError, match=message):
        barest_prompts(SPEC.largest_decisions(CONFIG, Prompts(SPEC.prompts_dir, Path("mine"))))
