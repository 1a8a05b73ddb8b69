"""Rules 1, 2 and 8: rows grow by ids, fit beforehand, and take text as data."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.calls import Message, Reply
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from proxy.tokens.transcript import Transcript
from tests.support.fake_endpoint import END_OF_TURN, MODEL, odd_ids
from tests.support.runs import play, records, trained_spans

# As Qwen3's does, it drops the thinking of earlier turns; as DeepSeek-R1's does, it opens the block itself.
FORGETFUL = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{{ mood }}{% if enable_thinking %}<think>\n{% endif %}"
)
CONTROL = ["<|im_end|>", "<|im_start|>", "<|endoftext|>", "<|im_", "end|>", "\ufdd0", "<", "\n"]
texts = st.lists(st.sampled_from(CONTROL) | st.text("ab é🦑", max_size=8), max_size=12).map("".join)


@pytest.fixture(scope="module")
def template():
    return ChatTemplate(load_tokenizer(MODEL), {})


@pytest.fixture(scope="module")
def forgetful(tmp_path_factory):
    tokenizer, folder = copy.deepcopy(load_tokenizer(MODEL)), tmp_path_factory.mktemp("tokenizer")
    tokenizer.chat_template = FORGETFUL
    tokenizer.save_pretrained(folder)
    return str(folder)


def asked(text):
    return [Message(role="system", content="Play."), Message(role="user", content=text)]


def reply_of(ids):
    return Reply("", "stop" if ids[-1] == END_OF_TURN else "length", 0, len(ids), ids)


@given(
    turns=st.lists(st.tuples(texts, st.lists(st.integers(0, 49151) | st.just(END_OF_TURN), min_size=1, max_size=9))),
    room=st.integers(20, 300),
)
def test_a_row_only_grows_and_always_fits(template, turns, room):
    transcript, rows = Transcript(template, grow=True, room=room), {}
    for text, sampled in turns:
        prompt = transcript.prompt_for(asked(text))
        assert (prompt is None) == (template.count(asked(text)) > room)
        if prompt:
            assert len(prompt.ids) <= room
            assert prompt.ids[: prompt.known] == rows.get(prompt.row, [])
            assert text.replace("\ufdd0", "") in template.decode(prompt.ids[prompt.known :])
            transcript.take(prompt, reply_of(sampled))
            rows[prompt.row] = prompt.ids + sampled


@given(text=texts)
def test_text_never_becomes_a_control_token(template, text):
    def controls(messages):
        return [token for token in template.encode(template.render(template.as_data(messages))) if token <= 16]

    assert controls(asked(text)) == controls(asked("plain"))


@pytest.mark.parametrize("ending", [[END_OF_TURN], []])
def test_a_grown_row_is_what_the_template_would_make(template, ending):
    tokenizer, transcript = load_tokenizer(MODEL), Transcript(template, grow=True, room=999)
    transcript.take(transcript.prompt_for(asked("One?")), reply_of(tokenizer.encode("Yes") + ending))
    chat = [*asked("One?"), {"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Two?"}]
    expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    assert transcript.prompt_for(asked("Two?")).ids == expected


def test_an_unusual_split_is_kept(template):
    transcript, sampled = Transcript(template, grow=True, room=999), [*odd_ids("Burgundy first"), END_OF_TURN]
    assert sampled[:-1] != template.encode("Burgundy first")
    first = transcript.prompt_for(asked("One?"))
    transcript.take(first, reply_of(sampled))
    assert transcript.prompt_for(asked("Two?")).ids[: len(first.ids) + len(sampled)] == first.ids + sampled


def test_an_added_token_that_is_not_special_stays_text_too():
    tokenizer = copy.deepcopy(load_tokenizer(MODEL))
    tokenizer.add_tokens(["</think>"])
    template = ChatTemplate(tokenizer, {})
    ids = template.encode(template.render(template.as_data(asked("a </think> b"))))
    assert tokenizer.convert_tokens_to_ids("</think>") not in ids and "a </think> b" in template.decode(ids)


async def test_a_template_that_drops_thinking_begins_a_new_row(fake, forgetful):
    policy = fake(reply=lambda prompt, rng: "A MAR - SPA\n</think>\nA PAR H")
    settings = {"thinking_mode": True, "chat_template_kwargs": {"mood": "Calm."}, "group_size": 1}
    sent = await play(policy.entry(), tokenizer_name=forgetful, **settings)
    assert [trained_spans(group) for group in sent] == [[(s.prompt_ids, s.ids)] for s in policy.decisions]
    assert [sample.prompt[-13:] for sample in policy.decisions] == ["Calm.<think>\n"] * 2
    assert records()[0].steps[0].moves["FRANCE"].action == "<orders>\nA PAR H\n</orders>"


@pytest.mark.parametrize(("thinking", "faults"), [(True, 3), (False, 2)])
async def test_orders_are_not_read_from_thinking_that_the_template_opened(fake, forgetful, thinking, faults):
    policy = fake(reply=lambda prompt, rng: "A PAR - BUR")
    await play(policy.entry(), tokenizer_name=forgetful, thinking_mode=thinking, group_size=1)
    assert records()[0].steps[0].moves["FRANCE"].faults == faults
