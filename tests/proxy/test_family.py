"""A model's family: its thinking, the end of its turn, its roles and its switches. TRL's tests sweep real templates."""

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from envs import SetupError
from envs.diplomacy import Position, read_orders
from proxy.endpoint import FamilySettings
from proxy.tokens.template import ChatTemplate, without_system_role
from proxy.tokens.thinking import after_thinking
from tests.proxy.test_chat_endpoints import against
from tests.support.families import serve_as, stand_in_tokenizer
from tests.support.runs import play, records, trained_spans

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
PLAIN = TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
DRAFT = "One idea:\nA PAR - BUR\nNo, that loses Paris, so"
WAYS_TO_THINK = [
    ("<think>", "</think>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
]
prose = st.text("ab \n-<>[]|", max_size=30)


def refusing(condition):
    return PLAIN.replace(
        "<|im_start|>{{", "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}<|im_start|>{{"
    )


def family_of(template, variables=None, **stated):
    return ChatTemplate(stand_in_tokenizer(template), variables or {}, FamilySettings(**stated)).family


async def play_as(fake, template, reply, kind="vllm", entry=None, **env):
    policy = fake(kind, reply=lambda prompt, rng: reply)
    name = serve_as(policy, stand_in_tokenizer(template, reply), "<|im_end|>")
    sent = await play(policy.entry(**entry or {}), tokenizer_name=name, group_size=1, **env)
    return policy, sent, records()[0].steps[0].moves["FRANCE"].action


@pytest.mark.parametrize(("opens", "closes"), WAYS_TO_THINK)
@given(thought=prose, answer=prose)
def test_only_what_follows_closed_thinking_is_an_answer(opens, closes, thought, answer):
    assert after_thinking(f"{opens}{thought}{closes}{answer}") == answer
    assert after_thinking(f"{thought}{closes}{answer}", opened=True) == answer
    assert after_thinking(f"{opens}{thought}") == after_thinking(thought, opened=True) == ""
    assert after_thinking(answer) == answer


@pytest.mark.parametrize("opens", dict(WAYS_TO_THINK))
async def test_a_draft_is_played_neither_by_the_reader_nor_by_a_seat_whose_tokenizer_is_out_of_sight(fake, opens):
    assert not read_orders(opens + DRAFT, Position.opening(), "FRANCE").orders
    record = await against(fake, fake("openai", reply=lambda prompt, rng: f"{opens}A VIE - GAL\n"))
    assert record.steps[0].moves["AUSTRIA"].faults == 3


@pytest.mark.parametrize("kind", ["vllm", "sglang", "llamacpp", "atropos"])
async def test_a_reply_ends_with_its_turn_even_on_a_server_that_takes_no_stop_ids(fake, kind):
    policy, (group,), action = await play_as(fake, PLAIN, "<orders>A MAR H</orders>", kind)
    trained = {policy.decode(ids) for _, ids in trained_spans(group)}
    assert trained == {"<orders>A MAR H</orders><|im_end|>"} and action == "<orders>\nA MAR H\n</orders>"


async def test_a_template_that_refuses_our_earlier_reply_begins_a_new_row(fake):
    policy, sent, _ = await play_as(fake, refusing("not m.content"), "")
    assert [trained_spans(group) for group in sent] == [[(s.prompt_ids, s.ids)] for s in policy.decisions]


@pytest.mark.parametrize(
    "template", [refusing("m.role == 'system'"), PLAIN.replace("in messages", "in messages if m.role != 'system'")]
)
async def test_with_no_system_role_its_text_goes_into_the_first_user_turn(fake, template):
    policy, sent, _ = await play_as(fake, template, "A MAR H")
    plain, _, _ = await play_as(fake, PLAIN, "A MAR H", data_path_to_save_groups="other.jsonl")
    expected = (
        plain.decisions[1].prompt.replace("<|im_end|>\n<|im_start|>user\n", "\n\n", 1).replace("system", "user", 1)
    )
    assert policy.decisions[1].prompt == expected and len(sent) == 1


@given(roles=st.lists(st.sampled_from(["system", "user", "assistant"]), max_size=6))
def test_folding_loses_no_text(roles):
    folded = without_system_role([{"role": role, "content": str(at)} for at, role in enumerate(roles)])
    assert " ".join(message["content"] for message in folded).split() == [str(at) for at in range(len(roles))]
    assert "system" not in {message["role"] for message in folded}


async def test_a_server_that_refuses_a_system_role_gets_none(fake):
    rival = fake("vllm")
    refusal = {"error": {"message": "System role not supported"}}
    rival.fault = lambda body: web.json_response(refusal, status=400) if len(body["messages"]) > 1 else None
    assert (await against(fake, rival)).finished and rival.faults[400] == 1
    assert "<orders>" in rival.decisions[0].body["messages"][0]["content"]


async def test_switches_reach_the_template_under_its_own_names(fake, caplog):
    template = "{{ reasoning_effort }}{% if thinking %} deeply{% endif %}" + PLAIN
    policy, _, _ = await play_as(fake, template, "", reasoning_effort="max")
    assert policy.decisions[0].prompt.startswith("max deeply<|im_start|>") and "Of policy" not in caplog.text


@pytest.mark.parametrize(
    ("template", "variables", "doubt"),
    [
        (PLAIN, {"enable_thinking": True}, "thinking_mode has no effect"),
        (PLAIN + "<think>", {"enable_thinking": False}, "always thinks"),
        (PLAIN + "{{ enable_thinking }}<think></think>", {"reasoning_effort": "low"}, "no levels"),
        (refusing("reasoning_effort == 'low'"), {"reasoning_effort": "low"}, "refuses reasoning_effort low"),
        (PLAIN, {"mood": "calm"}, "no variable mood"),
        (PLAIN + "{# <|begin_of_thought|> #}", {}, "markers that we cannot make out"),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", {}, "which token ends its turn"),
    ],
)
def test_what_has_no_effect_or_cannot_be_made_out_is_a_doubt(template, variables, doubt):
    (said,) = family_of(template, variables).doubts
    assert doubt in said


async def test_doubts_are_warned_of_at_start_up(fake, caplog):
    await play(fake().entry(), thinking_mode=True, group_size=1)
    assert caplog.text.count("Of policy: thinking_mode has no effect") == 1


def test_markers_are_learnt_from_a_template_that_nobody_has_seen():
    thinking = "{% if m.reasoning_content %}<ponder>{{ m.reasoning_content }}</ponder>{% endif %}{{ m.content }}"
    family = family_of(PLAIN.replace("{{ m.content }}", thinking))
    assert (family.markers, family.doubts) == (("<ponder>", "</ponder>", ""), ())


@pytest.mark.parametrize(
    ("stated", "reply"),
    [
        ({"thinking_opens": "((", "thinking_closes": "))"}, f"(({DRAFT}))\nA MAR H\n(({DRAFT}"),
        ({"answer_opens": "ANSWER:"}, "<orders>A PAR - BUR</orders>ANSWER:\nA MAR H"),
        ({"turn_ends": "<|done|>"}, "A MAR H<|done|>\nA PAR - BUR"),
    ],
)
async def test_an_entry_overrides_each_part(fake, stated, reply):
    assert (await play_as(fake, PLAIN, reply, entry={"family": stated}))[2] == "<orders>\nA MAR H\n</orders>"


def test_an_entry_names_the_switches_and_the_roles():
    stated = {"thinking_switch": "deep", "effort_switch": "toil", "system_role": False}
    family = family_of("{{ deep }}{{ toil }}" + PLAIN, {"enable_thinking": True, "reasoning_effort": "low"}, **stated)
    assert (family.variables["deep"], family.variables["toil"], family.has_system_role) == (True, "low", False)
    assert not family.doubts
    assert len(family_of(PLAIN, {"enable_thinking": True, "reasoning_effort": "low"}, **stated).doubts) == 2
    with pytest.raises(SetupError, match=r"turn_ends.*no token '<stop>'"):
        family_of(PLAIN, turn_ends=["<stop>"])


@pytest.mark.parametrize("how", ["tokenizer_name", "family"])
async def test_an_opponent_whose_template_opens_its_thinking_plays_no_draft(fake, how):
    rival = fake("vllm", reply=lambda prompt, rng: "A VIE - GAL\n" + " hmm" * 99)
    stand_in_tokenizer(PLAIN + "<think>").save_pretrained("thinker")
    entry = {"tokenizer_name": "thinker"} if how == "tokenizer_name" else {"family": {"starts_thinking": True}}
    assert (await against(fake, rival, max_reply_tokens=40, **entry)).steps[0].moves["AUSTRIA"].faults == 3


async def test_append_keeps_the_thinking_that_the_template_would_drop(fake):
    forgetful = PLAIN.replace("m.content", "m.content.split('</think>')[-1]")
    reply = f"<think>{DRAFT}</think>A MAR H"
    policy, (group,), _ = await play_as(fake, forgetful, reply, transcript="append")
    assert trained_spans(group) == [(sample.prompt_ids, sample.ids) for sample in policy.decisions]
    assert f"{reply}<|im_end|>\n<|im_start|>user\n" in policy.decisions[1].prompt
