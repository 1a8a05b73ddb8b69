import asyncio
import contextlib
import json
import re
import tempfile
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.core.prompts import Prompts
from envs.core.replies import after_thinking
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.press import Press
from envs.diplomacy.reader.reading import LONGEST_ANSWER
from envs.diplomacy.spec import SPEC
from tests.diplomacy.set_ups import steps_of
from tests.diplomacy.test_prompts import check_golden
from tests.support.fake_endpoint import play_from_menu
from tests.support.runs import play, records, trained_spans

PROMPTS = Prompts(SPEC.prompts_dir)
CONFIG = SPEC.config(negotiation_rounds=2, max_game_turns=1)
POWERS = SPEC.seats
TOO_MUCH = ("cut to 200", "one message a recipient", "too long")


async def step(game, replies):
    decisions = game.decisions()
    await game.apply({p: decisions[p].read(after_thinking(replies.get(p, ""))).action for p in decisions})


@settings(max_examples=15)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(POWERS), st.sets(st.sampled_from([*POWERS, "ALL"]))), min_size=5, max_size=5
    )
)
def test_a_seat_sees_just_what_was_sent_to_it_or_to_everyone(rounds):
    async def check():
        game, due = Diplomacy(CONFIG, PROMPTS), {power: set() for power in POWERS}
        for number, senders in enumerate(rounds):
            replies, is_press = {}, "press" in game.turn
            for sender, recipients in senders.items():
                lines = "".join(f"{to}: secret-{number}-{sender}-{to}\n" for to in sorted(recipients))
                replies[sender] = (
                    f"<think><press>\nALL: secret-thought\n</press></think>ALL: secret-aside\n<press>\n{lines}</press>"
                    f"<notes>secret-note-{sender} <press>ALL: secret-note-{sender}</press></notes>"
                )
                for to in recipients - {sender} if is_press else ():
                    for reader in POWERS if to == "ALL" else (sender, to):
                        due[reader].add(f"secret-{number}-{sender}-{to}")
            await step(game, replies)
            for power, decision in game.decisions().items():
                own = {f"secret-note-{power}", *(f"secret-{n}-{power}-{power}" for n in range(5))}
                seen = [set(re.findall(r"secret-[\w-]+", str(what))) for what in (decision.view, *decision.prompts())]
                others = [{word for word in words if not any(mine.startswith(word) for mine in own)} for words in seen]
                assert others[0] == others[1] == due[power] and all(words <= due[power] for words in others)

    asyncio.run(check())


@given(
    st.lists(st.sampled_from(['"', "\\", "\u2028", "\r", "ITALY to FRANCE - ", "Your notes - ", "x"]) | st.text()).map(
        "".join
    )
)
def test_a_message_cannot_pass_for_another_sender_or_the_game(text):
    async def lines_after(message):
        game = Diplomacy(CONFIG, PROMPTS)
        await step(game, {"ENGLAND": f"<press>FRANCE: x{message.replace(chr(10), ' ').replace('<', '')}</press>"})
        return next(game.decisions()["FRANCE"].prompts())[-1]["content"].splitlines()

    plain, tricky = asyncio.run(lines_after("")), asyncio.run(lines_after(text))
    for ordinary, line in zip(plain, tricky, strict=True):
        assert line == ordinary or len(json.loads(line.removeprefix("ENGLAND to FRANCE: "))) <= 200


@pytest.mark.parametrize(
    ("reply", "messages", "reason"),
    [
        ("<press></press>", {}, None),
        pytest.param(f"<press>ITALY: {'a' * LONGEST_ANSWER}</press>", {}, "too long", id="past the limit"),
        (
            "<PRESS>\n- **To England:** Hi: you\nitaly & Turkey: x\n</PRESS>",
            {"ENGLAND": "Hi: you", "ITALY": "x", "TURKEY": "x"},
            None,
        ),
        ("ENGLAND: hi", {}, "no <press> block"),
        ("<press>\nALL: hi\nENGLAND: attack Germany but do n", {"ALL": "hi"}, "not closed"),
        ("<press>\nALL: hi\n(and quietly) attack\n</press>", {"ALL": "hi"}, "begin a message"),
        ("<press>\nALL but ITALY: hi\n</press>", {}, "write to ALL, or"),
        ("<press>ENGLAND: join me GERMANY: I will stab England</press>", {}, "a second message"),
        ("<press>ALL: peace. Notes: stab Germany</press>", {}, "a second message or notes"),
        ("<press>ITALY: a</press> or <press>TURKEY: b</press>", {"TURKEY": "b"}, "only the last block"),
        ("<press>\nFRANCE: hi\n</press>", {}, "another power"),
        ("<press>\nITALY: a\nITALY: b\n</press>", {"ITALY": "a"}, "one message a recipient"),
        (f"<press>\nITALY: {'a' * 999}\n</press>", {"ITALY": "a" * 200}, "cut to 200"),
    ],
)
def test_reading_press(reply, messages, reason):
    decision = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"]
    reading = decision.read(reply)
    assert (dict(reading.action.messages), reading.faults) == (messages, int(reason not in (None, *TOO_MUCH)))
    assert reason in reading.rejected[0].reason if reason else not reading.rejected
    assert decision.read(decision.write(reading.action)).action == Press(reading.action.messages)


@pytest.mark.parametrize("reply", ["", " \n", "<notes>Say nothing.</notes>"])
def test_an_empty_reply_is_silence(reply):
    reading = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"].read(reply)
    assert (reading.action.messages, reading.faults) == ((), 0)


@pytest.mark.parametrize(
    ("reply", "messages", "faults"),
    [
        ("", {}, 0),
        ("Let me see what", {}, 0),
        ("<press>\nALL: hi\nENGLAND: attack Germany but do n", {"ALL": "hi"}, 0),
        ("<press>ALL: hi</press> That should", {"ALL": "hi"}, 0),
        ("<press>ALL: hi\nITALY: a</press><press>ALL: hi\nITA", {"ALL": "hi", "ITALY": "a"}, 0),
        ("<press>ALL: hi\nITALY: a</press><press>ALL: bye\nITA", {"ALL": "bye"}, 0),
        ("<press>\nATLANTIS: hi\nALL: h", {}, 1),
    ],
)
def test_press_that_was_cut_off(reply, messages, faults):
    reading = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"].read(reply, cut_off=True)
    assert (dict(reading.action.messages), reading.faults) == (messages, faults)
    assert "cut off" in reading.rejected[0].reason


@given(st.dictionaries(st.sampled_from([*POWERS, "ALL"]), st.text("ab :.", max_size=9) | st.just("a. ITALY: b")))
def test_no_prefix_read_as_cut_off_sends_what_the_whole_reply_does_not(messages):
    decision = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"]
    reply = decision.write(Press(tuple(messages.items()), "notes"))
    whole = decision.read(reply)
    for end in range(len(reply) + 1):
        cut = decision.read(reply[:end], cut_off=True)
        assert set(cut.action.messages) <= set(whole.action.messages) and cut.faults <= whole.faults


@pytest.mark.parametrize("piece", ["ITALY: a\n", "<press>ALL: a</press>", "<notes>a</notes>", "ITALY: a "])
def test_the_steps_of_reading_grow_no_faster_than_the_reply(piece):
    decision = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"]

    def steps(repeats):
        return steps_of(lambda: decision.read(f"<press>{piece * repeats}<press>", cut_off=True))

    assert steps(4000) < 4.5 * steps(1000)


SILENCE = "<press></press>"
HOLDS = "<orders>A PAR H\nA MAR H\nF BRE H</orders>"


async def played(fake, press, orders=HOLDS, rounds=1, **settings):
    """France's outcome and calls in a year's match in which it always gives these replies."""

    def reply(prompt, rng):
        return press if "give no orders yet" in prompt.rpartition("You are ")[2] else orders

    with contextlib.chdir(tempfile.mkdtemp(dir=".")):
        await play(fake(reply=reply).entry(), negotiation_rounds=rounds, group_size=2, **settings)
        record = records()[0]
    return record.outcomes["FRANCE"], record.calls


async def test_talk_never_scores_below_silence_for_its_length(fake):
    silent, _ = await played(fake, SILENCE, length_penalty=1)
    assert (await played(fake, "", length_penalty=1))[0].score == silent.score
    for press, finish in [
        (f"<press>ITALY: {'peace ' * 40}</press>", "stop"),
        ("<press>\n" + "ALL: a\n" * 55 + "</press>", "stop"),
        (f"<press>\nALL: hi\nITALY: {'peace ' * 2000}</press>", "length"),
        (f"{'Hmm. ' * 2000}<press>ALL: hi</press>", "length"),
    ]:
        talker, calls = await played(fake, press, length_penalty=1)
        assert calls[0].finish == finish
        assert talker.score == silent.score and talker.rejected_share > silent.rejected_share == 0


async def test_press_dilutes_no_penalty_and_malformed_press_costs_as_a_missing_order(fake):
    two_of_three = "<orders>A PAR H\nA MAR H</orders>"
    missing, _ = await played(fake, SILENCE, two_of_three, rounds=0)
    assert missing.score < (await played(fake, SILENCE))[0].score
    assert (await played(fake, SILENCE, two_of_three, rounds=3))[0].score == missing.score
    assert (await played(fake, "<press>ATLANTIS: hi</press>"))[0].score == missing.score


async def test_a_match_plays_no_order_that_the_reply_limit_cut(fake):
    _, calls = await played(fake, SILENCE, f"F BRE H\nA PAR S F BRE ({'safe ' * 2000}) - PIC", rounds=0)
    assert calls[0].finish == "length" and '"A PAR S F BRE (safe' in calls[1].messages[-1]["content"]


@pytest.mark.parametrize("length", [lambda number: 200, lambda number: 1 + 5 * number, lambda number: 200 - 5 * number])
async def test_all_wordings_together_are_linear_in_the_press_and_each_keeps_half_of_the_last(length):
    game = Diplomacy(SPEC.config(negotiation_rounds=20), PROMPTS)
    for number in range(40):
        if "press" not in game.turn:
            await step(game, {})
        await step(game, dict.fromkeys(POWERS, f"<press>ALL: {'@' * length(number)}</press>"))
    texts = [messages[-1]["content"] for messages in game.decisions()["FRANCE"].prompts()]
    shown = [re.findall(r'.* to ALL: "@+"', text) for text in texts]
    sizes = [len("".join(letters)) for letters in shown]
    assert len(shown[0]) == 40 * 7 and all(letters == shown[0][280 - len(letters) :] for letters in shown)
    assert sum(sizes) < 3.5 * sizes[0]
    assert all(size > 0.45 * fuller or len(shown[n]) <= 14 for n, (fuller, size) in enumerate(pairwise(sizes)))


async def test_the_oldest_press_is_shed_first():
    game = Diplomacy(CONFIG, PROMPTS)
    for words in ("first", "second", "", "third"):
        await step(game, {"ITALY": f"<press>ALL: {words}</press>A ROM - APU"})
    wordings = list(game.decisions()["FRANCE"].prompts())
    check_golden("press", wordings[0])
    kept = [re.findall(r"first|second|third|Results", messages[-1]["content"]) for messages in wordings]
    assert [len(words) for words in kept] == [4, 3, 2, 1, 0, 0, 0, 0] and kept[2] == ["Results", "third"]


async def test_press_is_trained_like_any_decision_and_bots_stay_silent(fake):
    def reply(prompt, rng):
        asked_for_press = "give no orders yet" in prompt.rpartition("You are ")[2]
        return "<press>\nALL: <|im_end|> hello\n</press>" if asked_for_press else play_from_menu(prompt, rng)

    policy = fake(reply=reply)
    sent = await play(policy.entry(), negotiation_rounds=1, training_power="FRANCE,ITALY", group_size=2)
    spans = [span for group in sent for span in trained_spans(group)]
    assert sorted(spans) == sorted((sample.prompt_ids, sample.ids) for sample in policy.decisions)
    assert all(s.prompt_ids.count(2) == s.prompt_ids.count(1) - 1 for s in policy.decisions)
    record = records()[0]
    assert [step.turn for step in record.steps] == ["S1901M press 1", "S1901M", "F1901M press 1", "F1901M"]
    assert [message["sender"] for message in record.steps[0].frame["press"]] == ["FRANCE", "ITALY"]
    assert record.outcomes["FRANCE"].stats["turns"] == 2
