"""Programs on the real agent libraries train through the front. None of them knows of us but for its score."""

import sys
import textwrap
from pathlib import Path

import pytest

from envs.external.spec import SPEC
from tests.support.runs import play, records, trained_spans
from tests.support.tools import ADD, sampled, tool_user

PRELUDE = f"import json, os\nSCHEMA = {ADD}\nQUESTION = [{{'role': 'user', 'content': 'Add some numbers.'}}]\n"
SCORE = (
    "\nassert answer.startswith('It is'), answer\njson.dump({'player': 1}, open(os.environ['TURNHALL_RESULT'], 'w'))"
)

AGENTS = """
    import asyncio
    from agents import Agent, Runner, function_tool

    @function_tool
    def add(a: int, b: int) -> int:
        "Add two numbers."
        return a + b

    adder = Agent(name="adder", instructions="You add.", model="player", tools=[add])
    greeter = Agent(name="greeter", instructions="Pass it on.", model="player", handoffs=[adder])

    async def streamed():
        result = Runner.run_streamed(greeter, QUESTION)
        async for _ in result.stream_events():
            pass
        return result

    answer = (asyncio.run(streamed()) if STREAMS else Runner.run_sync(greeter, QUESTION)).final_output
"""
ANTHROPIC = """
    import anthropic

    client, messages = anthropic.Anthropic(), QUESTION
    tools = [{"name": "add", "input_schema": SCHEMA}]
    options = {"model": "player", "max_tokens": 99, "system": "You add.", "tools": tools}
    assert client.models.retrieve("player").display_name == "player"
    while True:
        if STREAMS:
            with client.messages.stream(messages=messages, **options) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(messages=messages, **options)
        if reply.stop_reason != "tool_use":
            break
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": str(sum(c.input.values()))} for c in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    answer = reply.content[0].text
"""
LITELLM = """
    import litellm

    messages, tools = QUESTION, [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    while True:
        reply = litellm.completion(model="PROVIDER/player", messages=messages, tools=tools, stream=STREAMS)
        message = (litellm.stream_chunk_builder(list(reply)) if STREAMS else reply).choices[0].message
        if not message.tool_calls:
            break
        messages.append(message)
        for call in message.tool_calls:
            total = sum(json.loads(call.function.arguments).values())
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(total)})
    answer = message.content
    try:
        litellm.completion(model="PROVIDER/player", messages=[{"role": "user", "content": "Long. " * 9999}])
        answer = "no overflow"
    except litellm.ContextWindowExceededError:
        pass
"""
PROGRAMS = {
    "agents": (AGENTS, [0, 1, 1, 1, 1, 1]),
    "anthropic": (ANTHROPIC, [0] * 5),
    "litellm": (LITELLM.replace("PROVIDER", "openai"), [0] * 5),
    "litellm as anthropic": (LITELLM.replace("PROVIDER", "anthropic"), [0] * 5),
}


@pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("name", PROGRAMS)
async def test_every_reply_is_trained_once_and_a_tool_loop_is_one_row(fake, monkeypatch, name, streams):
    # LiteLLM would fetch these two tables. The front itself turns the Agents SDK's tracing off.
    for variable in ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"):
        monkeypatch.setenv(variable, "True")
    (source, rows), (policy, entry) = PROGRAMS[name], tool_user(fake)
    Path("program.py").write_text(f"{PRELUDE}STREAMS = {streams}\n{textwrap.dedent(source)}{SCORE}")
    sent = await play(entry, spec=SPEC, command=[sys.executable, "program.py"], group_size=1, anthropic=True)
    assert sorted(span for group in sent for span in trained_spans(group)) == sampled(policy)
    assert [call.row for call in records()[0].calls] == rows
