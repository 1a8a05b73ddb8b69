"""The front, with the real `openai` client."""

import asyncio
import io

import aiohttp
import openai
import pytest

from proxy.front.dialect import Completion
from proxy.front.server import MAX_BODY_BYTES, Front

HELLO = [{"role": "user", "content": "Hello"}]


class Echo:
    def __init__(self, delay=0):
        self.delay, self.sent = delay, 0

    def models(self):
        return ["FRANCE"]

    async def complete(self, request):
        await asyncio.sleep(self.delay)
        return Completion(f"{request.model}: {request.messages}", None, "stop", 3, 4), self.count

    def refused(self, error):
        pass

    def count(self):
        self.sent += 1


@pytest.fixture
async def front():
    async with Front() as front:
        yield front


@pytest.fixture
async def client(front):
    with front.admit(Echo()) as key:
        async with openai.AsyncOpenAI(base_url=front.base_url, api_key=key) as client:
            yield client


async def test_the_async_client(front, client):
    assert front.base_url.startswith("http://127.0.0.1:")
    parts = [{"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]
    plain = await client.chat.completions.create(model="X", messages=parts, seed=1, user="u")
    assert plain.choices[0].message.content == "X: [{'role': 'system', 'content': 'ab'}]"
    async with client.chat.completions.stream(model="X", messages=parts, stream_options={"include_usage": True}) as s:
        streamed = await s.get_final_completion()
    assert streamed.choices[0].message.content == plain.choices[0].message.content
    assert (streamed.choices[0].finish_reason, streamed.usage.total_tokens) == ("stop", 7)
    assert [model.id async for model in client.models.list()] == ["FRANCE"]


async def test_the_sync_client(client):
    def talk():
        with openai.OpenAI(base_url=client.base_url, api_key=client.api_key) as sync:
            plain = sync.chat.completions.create(model="X", messages=HELLO).choices[0].message.content
            chunks = sync.chat.completions.create(model="X", messages=HELLO, stream=True)
            return plain, "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    assert await asyncio.to_thread(talk) == (f"X: {HELLO}",) * 2


async def test_a_key_dies_with_its_match(front, client):
    with front.admit(Echo()) as expired:
        await client.with_options(api_key=expired).models.list()
    for key in (expired, "sk-wrong"):
        with pytest.raises(openai.AuthenticationError) as error:
            await client.with_options(api_key=key).chat.completions.create(model="X", messages=HELLO)
        assert error.value.code == "invalid_api_key"


async def test_a_reply_whose_client_left_is_not_reported_as_sent(front, client):
    guest = Echo(delay=600)
    with front.admit(guest) as key:
        patient = client.with_options(api_key=key, max_retries=0)
        with pytest.raises(openai.APITimeoutError):
            await patient.chat.completions.create(model="X", messages=HELLO, timeout=2)
        guest.delay = 0
        await patient.chat.completions.create(model="X", messages=HELLO)
    assert guest.sent == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n": 2}, "n other than 1"),
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "only function tools"),
        ({"messages": [{"role": "tool", "content": "4", "tool_call_id": "1"}]}, "follows no call"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]}, "image"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "king", "content": ""}]}, "messages.0.role"),
    ],
)
async def test_what_cannot_be_trained_on_is_named(client, options, named):
    with pytest.raises(openai.BadRequestError, match=named):
        await client.chat.completions.create(**{"model": "X", "messages": HELLO, **options})


async def chunks():
    for _ in range(5):
        yield b" " * 2**20


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("chat/completions", lambda: b"{", 400),
        ("chat/completions", lambda: b"[" * 100_000, 400),
        ("chat/completions", lambda: b'{"model": "\\ud83d", "messages": []}', 400),
        ("chat/completions", lambda: io.BytesIO(b" " * (MAX_BODY_BYTES + 1)), 413),
        ("chat/completions", chunks, 413),
        ("embeddings", lambda: b"{}", 404),
    ],
)
async def test_a_bad_body_gets_an_error_in_openai_s_shape(front, client, route, body, status):
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {client.api_key}"}) as session,
        session.post(f"{front.base_url}/{route}", data=body()) as response,
    ):
        assert response.status == status
        assert (await response.json())["error"]["type"] == "invalid_request_error"
