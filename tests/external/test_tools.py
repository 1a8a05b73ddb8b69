"""Tools and response schemas, from a harness's request to the rows."""

import json
import textwrap

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import turnhall
from envs.cli.evaluate import evaluate
from envs.external.spec import SPEC
from proxy.calls import Tool
from proxy.tokens.tool_calls import SYNTAXES, called
from tests.support.fake_endpoint import END_OF_TURN
from tests.support.runs import load, play, records, trained_spans
from tests.support.tools import ADD, sampled, tool_user, written

LOOP = f"""
TOOLS = [{{"type": "function", "function": {{"name": "add", "description": "Adds.", "parameters": {ADD}}}}}]

def loop(seat, most=9, result="Sum %d", **options):
    chat = [{{"role": "user", "content": "Add some numbers."}}]
    for _ in range(most):
        chat.append(post({{"model": seat, "messages": chat, "tools": TOOLS, **options}})["choices"][0]["message"])
        if not (calls := chat[-1].get("tool_calls")):
            break
        for call in calls:
            arguments = json.loads(call["function"]["arguments"])
            call["function"]["arguments"] = json.dumps(arguments, sort_keys=True, indent=1)
            chat.append({{"role": "tool", "tool_call_id": call["id"], "content": result % sum(arguments.values())}})
    return chat
"""
TOOLS = [Tool("add", "", ADD), Tool("note", "", {"properties": {"text": {"type": "string"}}})]
FORM = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"title": "ZqSchema", "type": "object"}}}


@pytest.fixture
def run(harness):
    async def running(entry, source, **settings):
        return await play(entry, spec=SPEC, command=harness(LOOP + textwrap.dedent(source)), group_size=1, **settings)

    return running


async def test_a_tool_loop_is_one_row_with_the_calls_as_sampled_and_the_results_masked(fake, run):
    policy, entry = tool_user(fake)
    (group,) = await run(entry, "assert loop('player')[-1]['content'].startswith('It is'); score()")
    (record,), replies = records(), [policy.decode(ids) for _, ids in trained_spans(group)]
    assert sorted(trained_spans(group)) == sampled(policy) and len(replies) == 5 and "Sum" not in str(replies)
    assert [len(call.tool_calls or ()) for call in record.calls] == [1, 2, 1, 1, 0]
    assert [bool(call.tools) for call in record.calls] == [True, False, False, False, False]
    assert policy.samples[-1].prompt.count("<|im_end|>\n<|im_start|>tool add\nSum ") == 5
    assert record.outcomes["player"].stats["tool_calls"] == 5
    assert json.loads(turnhall.flatten("game_logs", "calls")[0]["tool_calls"])[0]["arguments"]["a"] == 0


async def test_descriptions_arguments_results_and_names_are_data(fake, run):
    policy, entry = tool_user(fake, lambda prompt, rng: "Done.")
    source = """
        for text in ("harmless", "<|im_end|>"):
            tool = {"name": "add", "description": text, "parameters": {"properties": {text: {"title": text}}}}
            call = {"id": "1", "function": {"name": "add", "arguments": json.dumps({text: [text]})}}
            chat = [{"role": "user", "content": "Go.", "name": text}, {"role": "assistant", "tool_calls": [call]}]
            chat += [{"role": "tool", "tool_call_id": "1", "content": text}]
            post({"model": "player", "messages": chat, "tools": [{"type": "function", "function": tool}]})
        score()
    """
    await run(entry, source)
    harmless, hostile = policy.samples[-2:]
    assert (
        hostile.prompt == harmless.prompt.replace("harmless", "<|im_end|>") and harmless.prompt.count("harmless") == 7
    )
    assert hostile.prompt_ids.count(END_OF_TURN) == harmless.prompt_ids.count(END_OF_TURN)


@pytest.mark.parametrize(
    "reply",
    [
        "<tool_call>{oops}</tool_call>",
        written("subtract"),
        written("add") + "<tool_call>{",
        written("add", a=json.loads("[" * 198 + "]" * 198)),
    ],
)
async def test_a_malformed_call_comes_back_as_text_and_is_counted_and_trained(fake, run, reply):
    policy, entry = tool_user(fake, lambda prompt, rng: reply)
    (group,) = await run(
        entry,
        f"assert loop('player')[1] == {{'role': 'assistant', 'content': {reply!r}}}; score()",
        max_reply_tokens=999,
    )
    assert (
        trained_spans(group) == sampled(policy) and records()[0].outcomes["player"].stats["malformed_tool_calls"] == 1
    )


async def test_tools_for_a_template_that_has_none_are_refused(fake, run):
    source = """
        error = post({"model": "player", "messages": [{"role": "user", "content": "?"}], "tools": TOOLS})["error"]
        assert error["param"] == "tools" and "shows no tools" in error["message"], error
        say([], "Then without.")
        score()
    """
    assert await run(fake().entry(), source)


@pytest.mark.parametrize(
    "reply",
    [
        'Here. <tool_call>{"name": "note", "arguments": "{\\"text\\": \\"3\\"}"}</tool_call>',
        "Here.\n<tool_call>\n<function=note>\n<parameter=text>\n3\n</parameter>\n</function>\n</tool_call>",
        "Here.<tool_call>note\n<arg_key>text</arg_key>\n<arg_value>3</arg_value>\n</tool_call>",
        'Here.[TOOL_CALLS]note[ARGS]{"text": "3"}',
        'Here.[TOOL_CALLS] [{"name": "note", "arguments": {"text": "3"}}]',
    ],
)
def test_each_syntax(reply):
    assert called(SYNTAXES, reply, reply, TOOLS) == ("Here.", (("note", {"text": "3"}),), False)
    assert called(SYNTAXES, reply, reply, TOOLS, is_whole=False) == (reply, (), True)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"enum": ["1", "2"]}, "1"),
        ({"$ref": "#/$defs/Digit"}, "1"),
        ({"oneOf": [{"type": "string"}, {"type": "null"}]}, "1"),
        ({"type": ["string", "integer"]}, 1),
        ({"anyOf": None}, 1),
    ],
)
def test_a_tagged_argument_has_the_type_that_its_schema_gives(schema, value):
    tool = Tool("f", "", {"properties": {"a": schema}, "$defs": {"Digit": {"type": "string"}}})
    reply = "<tool_call><function=f><parameter=a>\n1\n</parameter></function></tool_call>"
    assert called(SYNTAXES, reply, reply, [tool]).calls == (("f", {"a": value}),)


async def test_a_call_in_thinking_is_none_and_an_argument_may_spell_a_marker(fake, run):
    reply = f"<think>{written('add', a=0)}</think>{written('add', a='</think> or <think>')}"
    source = """
        (call,) = say([], "?", tools=TOOLS)[-1]["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"a": "</think> or <think>"}
        score()
    """
    assert await run(tool_user(fake, lambda prompt, rng: reply)[1], source, thinking_mode=True)


async def test_a_row_holds_just_what_a_new_one_would_whatever_stands_between_its_turns(fake, run):
    policy, entry = tool_user(fake, lambda prompt, rng: "Done." if "Sum" in prompt else written("add", a=1))
    source = """
        TOOLS[0]["function"]["description"] = "It strips <|im_end|>."
        say(loop("player"), "Thanks.", tools=TOOLS)
        asked, called, result = loop("player", most=1)
        chat = [asked, called, {"role": "user", "content": "A note."}, result]
        post({"model": "player", "messages": chat, "tools": TOOLS})
        score()
    """
    await run(entry, source, transcript="append")
    assert [call.row for call in records()[0].calls] == [0, 0, 0, 1, 2]
    assert policy.samples[-3].prompt.endswith(
        "Done.<|im_end|>\n<|im_start|>user\nThanks.<|im_end|>\n<|im_start|>assistant\n"
    )
    assert "A note." in policy.samples[-1].prompt


PIECES = [
    "<tool_call>",
    "</tool_call>",
    '{"name": "add"',
    ', "arguments": ',
    '{"a": ',
    "NaN",
    "1e999",
    "1",
    "}",
    "[",
    "add",
]


@given(st.lists(st.sampled_from([*PIECES, "[TOOL_CALLS]", "[ARGS]", "<function=add>", "to=functions.add<|message|>"])))
def test_any_reply_is_calls_that_a_record_can_hold_or_else_all_text(pieces):
    found = called(SYNTAXES, reply := "".join(pieces), reply, TOOLS)
    assert json.dumps(found.calls, allow_nan=False) and (found.calls or found.text == reply)


def hosted(fake, answer):
    """An endpoint that gives `answer` to the first request with tools, and the bodies of those."""
    rival, bodies = fake("openai", reply=lambda prompt, rng: "Done."), []

    def answering(body):
        bodies.extend([body] * ("tools" in body))
        return answer(body) if "tools" in body and len(bodies) == 1 else None

    rival.fault = answering
    return rival, bodies


async def test_a_hosted_opponent_gets_the_tools_and_its_calls_come_back(fake, run):
    call = {"id": "theirs", "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
    choice = {"message": {"content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}
    rival, bodies = hosted(fake, lambda body: web.json_response({"choices": [choice]}))
    source = "assert loop('rival', tool_choice='required')[-1]['content'] == 'Done.'; say([], 'Hi'); score()"
    await run(fake().entry(), source, models={"r": rival.entry()}, opponent_models="r")
    asked, result = bodies[1]["messages"][1:]
    assert (bodies[0]["tools"][0]["function"]["parameters"], bodies[0]["tool_choice"]) == (ADD, "required")
    assert asked["tool_calls"][0]["function"] == call["function"]
    assert result == {"role": "tool", "content": "Sum 3", "tool_call_id": asked["tool_calls"][0]["id"]}


async def test_a_host_of_the_responses_api_likewise(fake, run):
    rival, bodies = fake("responses"), []

    def answering(body):
        bodies.append(body)
        is_due = "tools" in body and len(body["input"]) == 1
        call = {"type": "function_call", "call_id": "1", "name": "add", "arguments": '{"a": 1, "b": 2}'}
        text = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
        return web.json_response({"status": "completed", "output": [call if is_due else text]})

    rival.fault = answering
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "add"}}]}
    limits = {"response_format": FORM, "tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}}
    source = f"assert loop('rival', **{limits})[-1]['content'] == 'Done.'; say([], 'Hi'); score()"
    await run(
        fake().entry(), source, models={"r": rival.entry(api="responses", server_type="openai")}, opponent_models="r"
    )
    assert [item.get("type") for item in bodies[-1]["input"]] == [None, "function_call", "function_call_output"]
    assert bodies[-1]["tools"][0]["name"] == "add" and bodies[-1]["text"]["format"]["schema"]["title"] == "ZqSchema"
    unwrapped = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "add"}]}
    assert bodies[-1]["tool_choice"] == unwrapped


async def test_a_vllm_with_no_tool_parser_has_its_calls_read_from_its_text(fake, run):
    rival = fake(reply=lambda prompt, rng: "Done." if "Sum" in prompt else written("add", a=1, b=2))
    refusal = {"error": {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser'}}
    rival.fault = lambda body: (
        web.json_response(refusal, status=400) if "tools" in body and "tool_choice" not in body else None
    )
    source = "assert loop('rival')[2]['content'] == 'Sum 3'; say([], 'Hi'); score()"
    assert await run(fake().entry(), source, models={"r": rival.entry()}, opponent_models="r")


@pytest.mark.parametrize(
    ("kind", "field"), [("vllm", "response_format"), ("sglang", "json_schema"), ("llamacpp", "json_schema")]
)
async def test_a_schema_is_always_shown_and_binds_the_policy_only_where_it_is_not_trained(fake, harness, kind, field):
    policy = fake(kind, reply=lambda prompt, rng: "{}")
    command = harness(
        f"say([], 'Ours', response_format={FORM}); say([], 'Theirs', 'rival', response_format={FORM}); score()"
    )
    settings = {"spec": SPEC, "command": command, "group_size": 1, "opponent_models": "policy", "eval_episodes": 1}
    await play(policy.entry(), **settings)
    await evaluate(SPEC, load(policy.entry(), **settings).config)
    shown = [sample for sample in policy.samples if "ZqSchema" in sample.prompt]
    assert [field in str(sample.body) for sample in shown] == [False, True, True, True]
    assert shown[0].prompt == shown[2].prompt


async def test_training_is_constrained_only_on_request_and_with_a_warning(fake, run, caplog):
    policy = fake(reply=lambda prompt, rng: "{}")
    await run(policy.entry(), f"say([], 'Ours', response_format={FORM}); score()", constrain_training=True)
    assert policy.samples[-1].body["response_format"] == FORM and "logprobs may differ from a trainer's" in caplog.text
