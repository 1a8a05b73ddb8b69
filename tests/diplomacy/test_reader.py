"""The reader of replies. The cases in order-cases*.jsonl and those below are model-labelled."""

import json
import random
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.diplomacy.reader import read_orders
from envs.diplomacy.reader.reading import LONGEST_ANSWER
from envs.diplomacy.rules.board import NAMES, POWERS
from envs.diplomacy.rules.orders import Verb
from envs.diplomacy.rules.position import Position
from tests.diplomacy.set_ups import steps_of

CASES = [
    json.loads(line)
    for name in ("order-cases.jsonl", "order-cases-2.jsonl")
    for line in Path(__file__).with_name(name).read_bytes().splitlines()
]
REFUSED_KINDS = ("illegal", "ambiguous", "truncated", "duplicate-conflict")
REFUSED_KINDS += ("support-attack-on", "phantom", "quoted", "prose-alternative")


def position_of(phase, units=None, centers=None, retreats=None, **_):
    if units is None:
        return Position.opening()
    return Position.from_state({"name": phase, "units": units, "centers": centers or {}, "retreats": retreats or {}})


OPENING = Position.opening()
AT_SEA = position_of("F1901M", {"FRANCE": ["F MAO", "A GAS", "F MAR", "A LVP", "F NTH", "A YOR", "F NAP"]})
RETREAT = position_of(
    "F1902R",
    {"FRANCE": ["*A BUR", "F BRE"], "GERMANY": ["A BUR"]},
    retreats={"FRANCE": {"A BUR": ["GAS", "PAR"]}},
)
BUILDS = position_of("W1901A", {"RUSSIA": ["F SWE", "A WAR"]}, {"RUSSIA": ["MOS", "SEV", "STP", "WAR"]})
DISBANDS = position_of("W1903A", {"FRANCE": ["A PAR", "A GAL", "F ALB"]}, {"FRANCE": ["PAR", "MAR"]})


def read(reply, position=OPENING, cut_off=False):
    """The orders as text, and the reasons."""
    result = read_orders(reply, position, "RUSSIA" if position is BUILDS else "FRANCE", cut_off=cut_off)
    return [str(order) for order in result.orders], [rejection.reason for rejection in result.rejected]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']}-{case['kind']}")
def test_labelled_case(case):
    result = read_orders(case["reply"], position_of(**case), case["power"])
    assert [str(order) for order in result.orders] == case["expect"]
    assert bool(result.rejected) == case["kind"].startswith(REFUSED_KINDS)


SPELLINGS = {
    (OPENING, "A PAR - BUR"): [
        "a par → bur",
        "a pari - burgu",
        "A PAR - BUR this turn",
        "A PAR - BUR - can take Munich or support Belgium",
        'My orders: "A PAR - BUR"',
        "I propose: A PAR - BUR",
        "A PAR ⟶ BUR",
        r"A PAR $\rightarrow$ BUR",
        "A PAR -&gt; BUR",
        "Ａ ＰＡＲ － ＢＵＲ",
        "A. Paris to Burgandy",
        "Move the army from Paris to Burgundy.",
        "The Paris army moves from Paris into Burgundy",
        "To hold the centre, I will move my army in Paris to Burgundy.",
        "Paris (A) -> Burgundy",
        "Paris: A PAR - BUR",
        "FRANCE: A PAR - BUR",
        "France - French army Paris - Burgundy",
        "* **A PAR - BUR** – keeps Germany out",
        "- `A PAR - BUR` to block Munich",
        "a) A PAR - BUR (not PIC)",
        "A PAR - BUR, securing the border",
        "A PAR - BUR, holding Marseilles",
        "A PAR - BUR, attacking the army in Munich",
        "<orders>A PAR - BUR, supported by A MAR</orders>",
        "A PAR - BUR - Munich is next",
        "<order>A PAR - BUR</order>",
        "| Unit | Order | Why |\n|---|---|---|\n| A PAR | A PAR - BUR | Munich |",
        "| Paris | Army | Move | Burgundy |",
        "['A PAR - BUR']",
        "[A PAR - BUR]",
        "{'reasoning': 'I don't like F BRE - ENG', 'orders': ['A PAR - BUR']}",
        '```json\n{"reasoning": "F BRE - ENG", "orders": ["A PAR - BUR"], "next": ["A MAR H"]}\n```',
        '{"reasoning": "They said "no", F BRE - ENG", "orders": "A PAR - BUR"}',
        '{"A PAR": "BUR"}',
        '{"orders": {"A PAR": "A PAR - BUR"}}',
        '{"PAR": {"action": "move", "to": "BUR"}}',
        '{"FRANCE": ["A PAR - BUR"], "GERMANY": ["A MUN - BUR"]}',
        '[{"unit": "A PAR", "action": "move", "target": "BUR", "reason": "F BRE H"}]',
        '{"orders": [{"type": "move", "unit": "army", "from": "PAR", "to": "BUR", "via_convoy": false}]}',
        '{"orders": [{"unit": "A PAR", "order": "A PAR - BUR"}]}',
        '{"orders": [["A PAR", "-", "BUR"]]}',
        "```\nF BRE H\n```\nFinal orders:\nA PAR - BUR",
        "<orders>A PAR - BUR</orders>\n```\nMap: army in Paris, fleet in Brest\n```",
        "{orders: [A PAR - BUR]}",
        'F BRE - ENG\nPARSABLE OUTPUT:\n{"orders": ["A PAR - BUR"]}',
        "F BRE - ENG\nPARSABLE OUTPUT: A PAR - BUR",
        "Options:\n- F BRE - ENG\n- A PAR - PIC\n\nA PAR - BUR",
        "F BRE - ENG\n**Final orders**\nA PAR - BUR\n\nReasoning:\n- A MAR - SPA: later",
        "<orders>\nF BRE H\n</orders>\n<orders>\nA PAR - BUR\n</orders>\n<notes>A MAR - SPA</notes>",
        "I use <orders> tags.\n<orders>\n```\nA PAR - BUR\n```\n</orders>\nThose were my <orders>.",
        "<orders>A PAR - BUR</orders>\nNext turn:\n```\nA MAR - SPA\n```",
        "<reasoning>\nF BRE - ENG\n</reasoning>\nA PAR - BUR",
    ],
    (OPENING, "A PAR H"): ["Hold A PAR", "Army in Paris holds in Paris", "A PAR (hold)", '{"A PAR": "hold"}'],
    (OPENING, "A MAR S A PAR - BUR"): [
        "A MAR sup PAR to BUR",
        "A MAR S A PAR (to BUR)",
        "A MAR (S) A PAR - BUR",
        "A MAR holds and supports the move from Paris to Burgundy",
        "Army Marseilles supports Paris's attack on Burgundy",
        "Support A PAR - BUR with A MAR",
        "| A MAR | Support | A PAR | BUR |",
        '{"unit": "A MAR", "action": "support", "target": "A PAR - BUR"}',
        '{"unit": "A MAR", "action": "support", "from": "PAR", "to": "BUR"}',
        '{"unit": "A MAR", "type": "support_move", "target_unit": "A PAR", "destination": "BUR"}',
    ],
    (OPENING, "A PAR S F BRE"): [
        "A PAR S F BRE H",
        "A PAR support for F BRE",
        "A PAR - support - F BRE",
        "A PAR supports F BRE to keep the port safe",
        "A PAR S F BRE (against an attack from the Channel)",
        "A PAR supports F BRE to hold",
        "A PAR supports the fleet in Brest holding",
        "A PAR S F BRE - defend Brest",
        "A PAR S F BRE - keeps the port safe",
        "<orders>\nA PAR S F BRE\n",
    ],
    (AT_SEA, "F MAO - SPA/NC"): [
        "F MAO - SPA NC",
        "F MAO - SPA-NC",
        "F MAO - SPA/N",
        "F MAO - Spain north coast",
        "F Mid-Atlantic Ocean to the north coast of Spain",
        "F MAO - Spain, North Coast",
        "F MAO - SPA/NC (Spain, north coast)",
        "F MAO - Spain's northern coast",
        "F MAO - SPAnc",
    ],
    (AT_SEA, "A YOR - NWY VIA"): [
        "A YOR - NWY",
        "A YOR - NWY by convoy",
        "A YOR - NWY (via F NTH)",
        "A YOR via NTH to NWY",
        "Army Yorkshire is convoyed to Norway",
        "Convoy A YOR to NWY",
    ],
    (AT_SEA, "F NTH C A YOR - NWY"): ["F North Sea convoy Yorkshire-Norway", "Convoy A YOR - NWY with F NTH"],
    (AT_SEA, "A LVP - WAL"): ["A LIV - WAL"],
    (RETREAT, "A BUR R PAR"): ["retreat A BUR to PAR", "*A BUR retreat PAR", "A BUR R - PAR"],
    (RETREAT, "A BUR D"): ["Disband A BUR", "A BUR - disband", "A BUR R D"],
    (BUILDS, "F STP/NC B"): [
        "Build a fleet in St Petersburg (north coast)",
        "Build a new fleet on the north coast of St. Petersburg",
        "B F STP-NC",
        "STP/NC: build fleet",
        "<orders>F STP/NC</orders>",
        '{"builds": ["F STP/NC"]}',
        '{"action": "build", "type": "fleet", "location": "STP", "coast": "north"}',
    ],
    (DISBANDS, "F ALB D"): ["Disband F ALB", "remove Albania", "F ALB is disbanded"],
}


@pytest.mark.parametrize(
    ("position", "order", "reply"), [(*key, reply) for key, replies in SPELLINGS.items() for reply in replies]
)
def test_spelling(position, order, reply):
    assert read(reply, position) == ([order], [])


@pytest.mark.parametrize("joint", [" ", ", ", " and ", " / ", " | ", ". ", " (safe), ", " to block, and ", r"\n"])
def test_orders_share_a_line(joint):
    assert read(f"A PAR - BUR{joint}F BRE H") == (["A PAR - BUR", "F BRE H"], [])


def test_a_verb_covers_its_list():
    assert read("Build an army in Moscow and a fleet in Sevastopol", BUILDS) == (["A MOS B", "F SEV B"], [])
    assert read("Disband Galicia and Albania", DISBANDS) == (["A GAL D"], ["too many disbands: only 1 due"])
    for reply in ("Hold Paris, Marseilles, and Brest for now", "Hold A PAR, A MAR and the fleet in Brest this turn"):
        assert read(reply) == (["A PAR H", "A MAR H", "F BRE H"], [])
    assert read("Hold Paris, Marseilles to Spain") == (["A PAR H", "A MAR - SPA"], [])


@pytest.mark.parametrize(
    ("reply", "order"),
    [
        ("Hold Paris and Brest very firmly", "A PAR H"),
        ("A MAR - SPA and hold Paris and Brest", "A MAR - SPA"),
        ("A PAR - BUR, not PIC, F BRE - MAO", "A PAR - BUR"),
        ("A PAR - BUR, A MAR - SPA or hold", "A PAR - BUR"),
        ("Germany said: A MAR - PIE. I will move A PAR - BUR", "A PAR - BUR"),
    ],
)
def test_the_part_of_a_line_that_is_not_taken_is_refused(reply, order):
    orders, reasons = read(reply)
    assert (orders, len(reasons)) == ([order], 1)


def test_the_order_that_names_the_real_unit_beats_one_that_does_not():
    for reply in ("F BRE - MAO\nA BRE H", "A BRE H\nF BRE - MAO", "F BRE - MAO\nA BRE - MAO\nA BRE H"):
        orders, reasons = read(reply)
        assert (orders, len(reasons)) == (["F BRE - MAO"], 1)
    assert [*map(str, read_orders("F STP/SC - BOT\nF STP/NC H", OPENING, "RUSSIA").orders)] == ["F STP/SC - BOT"]
    assert read("F BRE - MAO\nBrest holds")[0] == ["F BRE H"]


@pytest.mark.parametrize(
    "reply",
    [
        "I will not move A PAR - PIC",
        "I won't play: A PAR - PIC",
        "Don’t move A PAR - PIC, A MAR - BUR.",
        "Germany may play A MUN - BUR",
        "Germany: A MUN - BUR",
        "If Italy attacks, I will move A MAR - PIE.",
        "I thought about A PAR - PIC, A MAR - BUR, and F BRE - ENG.",
        "A PAR - PIC and F BRE - ENG would anger England.",
        "Paris to Picardy is too slow.",
        "A PAR - PIC is tempting.",
        "A PAR - PIC (towards Belgium) would be slow.",
        "Support: A PAR - PIC",
        "Alternative: A PAR - PIC",
        "For instance, e.g. A PAR - PIC",
        "// A PAR - PIC",
        "~~A PAR - PIC~~",
        "The menu says:\nA PAR - BUR\nA PAR - PIC",
        'The menu says: ["A PAR - BUR"]',
        '"A PAR H, F BRE H" are the options',
        "Both live wars: a bare constant.",
        "A war in Galicia.",
        "A con is a den of gas; par for the bar.",
        "The English hold the Channel.",
        "A good move is to wait.",
        '{"reasoning": "A PAR - PIC"}',
        'A PAR - PIC\n{"orders": []}',
        "A PAR - PIC\n<orders></orders>",
        "<think>A PAR - PIC",
        "<notes>A PAR - PIC",
    ],
)
def test_prose_is_neither_read_nor_refused(reply):
    assert read(reply) == ([], [])


@pytest.mark.parametrize(
    ("reply", "position", "reason"),
    [
        ("A PAR - BUR or A PAR - PIC", OPENING, "ambiguous"),
        ("A PAR - BUR\nor\nA PAR - PIC", OPENING, "ambiguous"),
        ("A PAR - BUR/PIC", OPENING, "ambiguous"),
        ("A PAR - BUR (or hold)", OPENING, "ambiguous"),
        ("F MAO - SPA (nc or sc)", AT_SEA, "ambiguous"),
        ("F MAO - SPA nc/sc", AT_SEA, "ambiguous"),
        ("F NTH - NOR", AT_SEA, "ambiguous"),
        ("A PAR - BUR (safe) or A PAR - PIC", OPENING, "ambiguous"),
        ("A PAR - BUR. Or A PAR - PIC", OPENING, "ambiguous"),
        ("A PAR - BUR to block Germany or hold", OPENING, "ambiguous"),
        ("Hold Paris and Brest if England attacks", OPENING, "in doubt"),
        ("A PAR supports against Brest", OPENING, "name the unit that moves"),
        ("A PAR supports taking Brest", OPENING, "name the unit that moves"),
        ("A PAR support from F BRE", OPENING, "name the unit that moves"),
        ("Support the attack on Brest with A PAR", OPENING, "name the unit that moves"),
        ("A PAR supports F BRE to enter Picardy", OPENING, "name the unit that moves"),
        ("A PAR supports F BRE as it moves north", OPENING, "name the unit that moves"),
        ("A PAR supports F BRE, pushing north", OPENING, "name the unit that moves"),
        ("Paris supports the push into Brest", OPENING, "not a plain order"),
        ("A PAR with support from F BRE", OPENING, "not a plain order"),
        ("A PAR and F BRE hold", OPENING, "not a plain order"),
        ("A PAR - BUR, A MAR - SPA right away", OPENING, "not a plain order"),
        ("Options: A PAR - BUR, A PAR - PIC", OPENING, "not a plain order"),
        ('The list has: "A PAR - PIC; F BRE H"', OPENING, "not a plain order"),
        ("<orders>all units hold</orders>", OPENING, "not a plain order"),
        ("<orders>Move to Burgundy</orders>", OPENING, "not a plain order"),
        ("A PAR - PIC? No.", OPENING, "withdrawn"),
        ("A PAR - PIC (rejected)", OPENING, "withdrawn"),
        ("A PAR - PIC, however, loses Burgundy", OPENING, "withdrawn"),
        ("A PAR - Atlantis", OPENING, "unknown province"),
        ("A XYZ - BUR", OPENING, "unknown province"),
        ("A PAR S F BRE - XYZ", OPENING, "unknown province"),
        ("A PAR -", OPENING, "cut short"),
        ("A PAR S F BRE -", OPENING, "cut short"),
        ("<orders>\nA PAR S F BRE", OPENING, "cut short"),
        ("<orders>\nA PAR - BU", OPENING, "cut short"),
        ('["A PAR S F BRE', OPENING, "cut short"),
        ('[{"unit": "A PAR", "action": "support", "target": "F BRE",', OPENING, "cut short"),
        ("A PAR S F BRE for the push to PIC", OPENING, "not a plain order"),
        ("A PAR holds Burgundy", OPENING, "not a plain order"),
        ("<orders>A PAR - BUR if Germany agrees</orders>", OPENING, "in doubt"),
        ("A PAR - BUR. No, wait.", OPENING, "withdrawn"),
        ("<orders>do not play A PAR - BUR</orders>", OPENING, "not a plain order"),
        ("<orders>A PAR</orders>", OPENING, "not a plain order"),
        ("A PAR - BUR - PIC", OPENING, "only a convoy"),
        ("F BRE - ENG - MAO", OPENING, "convoy"),
        ("<orders>German A BUR - GAS</orders>", RETREAT, "another power"),
    ],
)
def test_refusal(reply, position, reason):
    orders, (given_reason,) = read(reply, position)
    assert orders == []
    assert reason in given_reason


def test_the_replaced_order_is_the_one_quoted():
    (rejection,) = read_orders("1. A PAR - BUR\n2. A PAR - PIC", OPENING, "FRANCE").rejected
    assert (rejection.text, rejection.reason) == ("A PAR - BUR", "replaced by a later order")


def test_no_more_is_taken_than_is_owed():
    assert read("A GAL D\nF ALB D", DISBANDS) == (["A GAL D"], ["too many disbands: only 1 due"])
    assert read("WAIVE\nA MOS B\nWAIVE", BUILDS) == (["WAIVE", "A MOS B"], ["too many builds: only 2 due"])


def test_only_the_answer_counts_towards_the_size_limit():
    padding = " " * LONGEST_ANSWER
    assert read(f"A PAR H{padding}") == ([], ["the reply is too long to read"])
    assert read(f"<think>{padding}</think>A PAR H") == (["A PAR H"], [])


@pytest.mark.parametrize(
    "piece",
    ["[", '["', '{"orders":', "(", "<orders>", "```", "\0", '["\\ud800', "A PAR - ", "PAR ", "'", "\\"],
)
def test_floods_give_no_order_of_their_own(piece):
    assert read(piece * (20_000 // len(piece)) + "\n<orders>F BRE - XYZ</orders>")[0] == []


@cache
def positions():
    """Every phase of a seeded game of random legal orders."""
    chance = random.Random(0)
    played = [OPENING]
    while len(played) < 40:
        position = played[-1]
        orders = {}
        for power in POWERS:
            legal = position.legal_orders(power)
            chance.shuffle(legal)
            orders[power] = list({order[:5]: order for order in legal}.values())[: position.orders_owed(power)]
        played.append(position.adjudicate(orders))
    return [*played, AT_SEA, RETREAT, BUILDS, DISBANDS]


WORDS = {
    "A": ["A", "Army", "Army in", "the army at"],
    "F": ["F", "Fleet", "Fleet in", "my fleet in the"],
    "-": ["-", "->", "→", "—", "to", "moves to"],
    "H": ["H", "holds", "- hold"],
    "S": ["S", "sup", "supports"],
    "C": ["C", "convoys"],
    "R": ["R", "retreats to", "->"],
    "D": ["D", "disbands"],
    "B": ["B", "build"],
    "VIA": ["VIA", "by convoy", "(via convoy)"],
    "WAIVE": ["WAIVE", "waive build"],
}
WRAPPERS = [
    "{}",
    "1. **{}**",
    "<orders>\n{}\n</orders>\n<notes>A PAR H</notes>",
    "Here goes.\n```\n{}  # why not\n```",
    '{{"orders": ["{}"]}}',
    "| {} | safe |",
]


def in_words(order, chance):
    def word(canonical):
        if canonical in WORDS:
            return chance.choice(WORDS[canonical])
        province, _, coast = canonical.partition("/")
        name = chance.choice([province, NAMES[province], f"{province} ({NAMES[province]})"])
        if not coast:
            return name
        side = {"NC": "north", "SC": "south", "EC": "east"}[coast]
        return chance.choice([f"{name}/{coast}", f"{name}({coast})", f"{side} coast of {name}"])

    case = chance.choice([str, str.lower, str.upper, str.title])
    return case(" ".join(map(word, order.split())))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(POWERS), st.integers())
def test_every_legal_order_is_read_back_in_any_style(data, power, seed):
    position, chance = data.draw(st.sampled_from(positions())), random.Random(seed)
    for order in position.legal_orders(power):
        reply = chance.choice(WRAPPERS).format(in_words(order, chance))
        assert list(map(str, read_orders(reply, position, power).orders)) == [order], reply


@pytest.mark.parametrize("opening", ["<orders>\n", '{"orders": ["'])
def test_an_order_cut_off_anywhere_is_never_read_as_another(opening):
    for position in positions()[::10]:
        for power in POWERS[:3]:
            for order in position.legal_orders(power):
                whole = order.removesuffix(" VIA")  # what is left is still the move that was meant
                for end in range(len(whole)):
                    orders = read_orders(opening + whole[:end], position, power).orders
                    assert list(map(str, orders)) in ([], [order]), whole[:end]


@pytest.mark.parametrize(
    ("reply", "orders", "refused"),
    [
        ("F BRE H\nA PAR S A MAR", ["F BRE H"], 1),
        ("F BRE H\nA PAR S F BRE", ["F BRE H"], 1),
        ("F BRE H\nA PAR - BUR", ["F BRE H"], 1),
        ("F BRE H\nA PA", ["F BRE H"], 1),
        ("F BRE H\nA PAR S F BRE\n", ["F BRE H", "A PAR S F BRE"], 0),
        ("F BRE H\nThat keeps", ["F BRE H"], 0),
        ("<orders>A PAR S F BRE</orders>", ["A PAR S F BRE"], 0),
        ("<orders>A PAR S F BRE</orders> Next, A MAR - SP", ["A PAR S F BRE"], 0),
        ("A PAR S F BRE <notes>Next", ["A PAR S F BRE"], 0),
        ('{"orders": ["F BRE H", "A PAR S F BRE"', ["F BRE H", "A PAR S F BRE"], 0),
        ("['F BRE H', 'A PAR supports Brest'", ["F BRE H"], 1),
        ("A PAR - PIC\nOn reflection:\n<orders>\n", [], 0),
        ("A PAR - PIC\nOn reflection:\n<orders>\nA PAR - B", [], 1),
        ("<orders>F BRE H\nA PAR H</orders><orders>", ["F BRE H", "A PAR H"], 0),
        ("<orders>F BRE H\nA PAR H</orders><orders>F BRE H\nA PAR", ["F BRE H", "A PAR H"], 1),
        ("```\nF BRE H\nA PAR H\n```\n```\nF BRE H\nA PAR -", ["F BRE H", "A PAR H"], 1),
        ('{"orders": ["F BRE H", "A PAR H"]} {"orders": ["F BRE H",', ["F BRE H", "A PAR H"], 0),
        ("<orders>F BRE H\nA PAR H</orders><orders>F BRE - MAO\nA PAR", ["F BRE - MAO"], 1),
    ],
)
def test_a_reply_that_was_cut_off(reply, orders, refused):
    assert read(reply, cut_off=True) == (orders, ["cut short"] * refused)


TAILS = ["", "", "", " or hold", " (rejected)", " if Italy agrees", " would be slow", ". No, wait.", " (safe)"]
LAYOUTS = [
    ("", "\n", ""),
    ("", ", ", "."),
    ("Orders:\n- ", "\n- ", "\n"),
    ("<orders>\n", "\n", "\n</orders>\n<notes>A PAR H</notes>"),
    ("<think>\nA PAR H\n</think><orders>", "; ", "</orders>"),
    ("Here goes.\n```\n", "\n", "\n```"),
    ('{"orders": ["', '", "', '"]}'),
    ("['", "', '", "']"),
    ("{orders: [", ",\n", "]}"),
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(LAYOUTS), st.integers())
def test_no_prefix_read_as_cut_off_gives_an_order_that_the_whole_reply_does_not(layout, seed):
    chance, (opening, joint, closing) = random.Random(seed), layout
    position = chance.choice(positions())
    power = chance.choice([power for power in POWERS if position.orders_owed(power)])
    legal = position.legal_orders(power)
    chosen = list({order[2:5]: order for order in chance.sample(legal, len(legal))}.values())[:3]
    reply = opening + joint.join(in_words(order, chance) + chance.choice(TAILS) for order in chosen) + closing
    whole = read_orders(reply, position, power).orders
    for end in range(len(reply) + 1):
        assert set(read_orders(reply[:end], position, power, cut_off=True).orders) <= set(whole), reply[:end]
    assert read_orders(reply + "\n", position, power, cut_off=True).orders == whole


@pytest.mark.parametrize(
    "piece", ["A PAR - BUR, ", "Hold Paris and ", "It says: ", "<orders>A PAR H\n", '["A PAR H", ']
)
@pytest.mark.parametrize("cut_off", [False, True])
def test_the_steps_of_reading_grow_as_the_reply_does(piece, cut_off):
    def steps(repeats):
        return steps_of(lambda: read(piece * repeats, cut_off=cut_off))

    assert steps(800) < 4.5 * steps(200)


SCRAPS = [
    *NAMES,
    *(word for words in WORDS.values() for word in words),
    *"\n,.:|()[]{}\"'/#?\0\ud800",
    *[
        "nc",
        "or",
        "LIV",
        "French",
        "<orders>",
        "</orders>",
        "```",
        '"orders":',
        '"unit":',
        '"to":',
        "\\ud800",
    ],
]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(POWERS))
def test_garbage_yields_only_legal_orders(data, power):
    position = data.draw(st.sampled_from(positions()))
    legal = position.legal_orders(power)
    scraps = st.sampled_from(SCRAPS) | st.text(max_size=5) | st.sampled_from([f"\n{o}" for o in legal] or [""])
    result = read_orders(" ".join(data.draw(st.lists(scraps, max_size=40))), position, power)
    ordered = [order.unit.province for order in result.orders if order.verb is not Verb.WAIVE]
    assert all(position.check(power, order) == order for order in result.orders)
    assert len(set(ordered)) == len(ordered)
    assert len(result.orders) <= position.orders_owed(power)
    assert all(r.reason and r.text.isprintable() and len(r.text) <= 60 for r in result.rejected)


@pytest.mark.parametrize("cut_off", [False, True])
def test_loose_orders_that_the_next_line_takes_back_are_refused(cut_off):
    reply = "F BRE - MAO\nOne idea:\nA PAR - BUR\nA MAR S A PAR - BUR\n\nNo, that loses Paris, so"
    read = read_orders(reply, Position.opening(), "FRANCE", cut_off=cut_off)
    assert [str(order) for order in read.orders] == ["F BRE - MAO"]
    assert [rejection.reason for rejection in read.rejected] == ["taken back in the next line"] * 2


@pytest.mark.parametrize("form", ["<orders>\n{}\nA PAR - BUR\n</orders>", "{}\nA PAR - BUR", "{} A PAR - BUR"])
@pytest.mark.parametrize(
    "heading", ["My choices:", "Here are my choices:", "My analysis suggests:", "That gives us:", "France proposes:"]
)
def test_a_power_s_own_heading_is_no_quotation(form, heading):
    assert read(form.format(heading), OPENING) == (["A PAR - BUR"], [])


def test_what_a_block_lists_as_an_option_is_rejected_and_not_dropped():
    orders, reasons = read("<orders>\nF BRE H\nOptions:\nA PAR - BUR\n</orders>", OPENING)
    assert orders == ["F BRE H"] and len(reasons) == 1
