"""A hosted model, or any other OpenAI-compatible endpoint: text in, text out."""

import asyncio
from typing import TYPE_CHECKING, Any, Self

from proxy.backends.chat import ChatBackend
from proxy.backends.connection import parse
from proxy.backends.text_replies import ChatCompletion, Response, TextReply
from proxy.endpoint import Endpoint

if TYPE_CHECKING:
    from proxy.backends.sdk import Sdk


class HostedBackend(ChatBackend):
    """The backend for the chat and Responses APIs, through the `openai` SDK. It gives text, and no token ids."""

    kind = "openai"
    takes_ids = False

    def __init__(self, endpoint: Endpoint, sdk: "Sdk") -> None:
        super().__init__(endpoint)
        self._sdk = sdk

    @classmethod
    async def open(cls, endpoint: Endpoint) -> Self:
        return cls(endpoint, await asyncio.to_thread(_load_sdk, endpoint))

    async def post_chat(self, body: dict[str, Any]) -> TextReply:
        text = await self._sdk.send(body)
        return parse(text, ChatCompletion) if "messages" in body else parse(text, Response)

    async def close(self) -> None:
        await self._sdk.close()


def _load_sdk(endpoint: Endpoint) -> "Sdk":
    from proxy.backends.sdk import Sdk

    return Sdk(endpoint)
