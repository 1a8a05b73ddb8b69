"""The Responses and Messages APIs at the front. The real `anthropic` client is tried in tests/trainers/harnesses."""

import aiohttp
import openai
import pytest
from openai.types.responses import Response

from proxy.front.dialect import OVERFLOW, ApiError, Completion
from proxy.front.server import Front

CALL = {"id": "1", "name": "add", "arguments": {"a": 1}}
HELLO = [{"role": "user", "content": "Hello"}]


class Caller:
    def __init__(self):
        self.asked, self.refusals = [], []

    def models(self):
        return []

    def refused(self, error):
        self.refusals.append(str(error))

    async def complete(self, request):
        if request.model == "overflows":
            raise ApiError(400, "This model's maximum context length is 9 tokens.", code=OVERFLOW)
        self.asked.append(request)
        return Completion("Adding.", "Hm.", "stop", 3, 4, [CALL]), lambda: None


@pytest.fixture
def holder():
    return Caller()


@pytest.fixture
async def client(holder):
    async with Front() as front:
        with front.admit(holder) as key:
            async with openai.AsyncOpenAI(base_url=front.base_url, api_key=key) as client:
                yield client


async def test_a_response_goes_on_by_its_id_just_as_by_its_items(client, holder):
    first = await client.responses.create(model="X", instructions="Once.", input="Hello")
    Response.model_validate(first.to_dict())
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "1"}
    await client.responses.create(model="X", input=[result], previous_response_id=first.id)
    async with client.responses.stream(model="X", input=[*HELLO, *first.output, result]) as stream:
        streamed = await stream.get_final_response()
    assert holder.asked[1].messages == holder.asked[2].messages
    assert [message["role"] for message in holder.asked[1].messages] == ["user", "assistant", "tool"]
    assert (streamed.output_text, streamed.output[-1].arguments) == ("Adding.", '{"a": 1}')


@pytest.mark.parametrize(
    ("choice", "in_chat"),
    [
        ("required", "required"),
        ({"type": "function", "name": "add"}, {"type": "function", "function": {"name": "add"}}),
        ({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "add"}]}, "auto"),
    ],
)
async def test_only_a_choice_of_one_function_forces_that_function(client, holder, choice, in_chat):
    tools = [{"type": "function", "name": "add", "parameters": {}}]
    await client.responses.create(model="m", input="Hello", tools=tools, tool_choice=choice)
    assert holder.asked[0].constraints == {"tool_choice": in_chat}


async def test_streamed_chat_has_the_calls_and_a_model_can_be_looked_up(client):
    async with client.chat.completions.stream(model="X", messages=HELLO) as stream:
        (choice,) = (await stream.get_final_completion()).choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == ("tool_calls", '{"a": 1}')
    assert (await client.models.retrieve("org/name")).id == "org/name"


def says(*content):
    return [{"role": "user", "content": content}]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("responses", {"input": says({"type": "input_image", "image_url": "x"})}, "input_image"),
        ("responses", {"input": "?", "tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", {"input": [{"type": "function_call_output", "call_id": "9", "output": ""}]}, "follows no call"),
        ("responses", {"input": "?", "previous_response_id": "resp_9"}, "resp_9"),
        ("responses", {"input": "?", "model": "overflows"}, OVERFLOW),
        ("responses", {"input": []}, "no message"),
        ("responses", {"input": "?", "tool_choice": {"type": "function"}}, "needs a function's name"),
        ("messages", {"messages": says({"type": "image", "source": {}})}, "type image"),
        ("messages", {"messages": HELLO, "tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
        ("messages", {"messages": says({"type": "tool_result", "tool_use_id": "9"})}, "follows no call"),
        ("messages", {"messages": HELLO, "model": "overflows"}, "prompt is too long"),
        ("chat/completions", {"messages": says({"type": "input_audio"})}, "input_audio"),
        ("chat/completions", {"messages": HELLO, "tools": [{"type": "function", "name": "add"}]}, "no `function`"),
        ("responses", {"input": "?", "tools": [{"type": "function", "function": {"name": "add"}}]}, "no `name`"),
        ("messages", {"messages": HELLO, "tools": [{"input_schema": {}}]}, "no `name`"),
    ],
)
async def test_bad_input_gets_its_dialect_s_own_400(client, route, body, cause):
    async with (
        aiohttp.ClientSession(headers={"x-api-key": client.api_key}) as session,
        session.post(f"{client.base_url}{route}", json={"model": "X", **body}) as response,
    ):
        error = await response.json()
    assert (response.status, error["error"]["type"]) == (400, "invalid_request_error") and cause in str(error)
    assert error.get("type") == ("error" if route == "messages" else None)
