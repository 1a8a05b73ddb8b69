"""Sampling by chat messages, from a server that applies its own template and may refuse parts of a request."""

import logging
import re
from typing import Any

from proxy.backends.base import Backend
from proxy.backends.text_replies import TextReply
from proxy.backends.text_requests import chat_fields, escaped_for, responses_fields
from proxy.calls import Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import CallError, Refused
from proxy.tokens.template import without_system_role

log = logging.getLogger(__name__)

# What is sent unasked, in the order in which it is given up: some hosts refuse only top_p beside temperature.
_DROPPABLE = ("seed", "top_p", "temperature", "presence_penalty", "frequency_penalty", "chat_template_kwargs")
_NO_SYSTEM_ROLE = re.compile(
    r"system role not supported|roles must alternate|only user and assistant roles|not support 'system'"
    r"|developer instruction is not enabled",
    re.IGNORECASE,
)
# OpenAI's reasoning models answer so, with a 400, where the limit ends them before their answer.
_CUT_OFF = "Could not finish the message"

# A bend is a change that a server needs in our requests: the name of a field to leave out, or a key of `_BENDS`.
Bends = frozenset[str]
_BENDS = {
    "max_completion_tokens": "wants max_completion_tokens in place of max_tokens",
    "system": "takes no system role, so that text goes into the first user turn",
    "tool_parser": "was started with no tool parser, so calls are read from its text",
    "responses": "serves this model only through its Responses API",
}


class ChatBackend(Backend):
    """The base of the backends that take chat messages. It learns from refusals how its server wants them."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._bends: Bends = frozenset(["responses"] if endpoint.api == "responses" else [])

    async def chat(self, request: Request) -> Reply:
        bends = self._bends
        while True:
            body = self._body(request, bends)
            try:
                answer = await self.post_chat(body)
                break
            except CallError as error:
                if isinstance(error, Refused) and _CUT_OFF in str(error):
                    return Reply("", "length", 0, request.max_tokens, reasoning_tokens=request.max_tokens)
                if (bend := self._bend_for(error, request, body)) is None or bend in bends:
                    raise
                bends |= {bend}
        # Bends are kept only once a request has succeeded with them: a refusal may merely have quoted a field.
        for bend in sorted(bends - self._bends):
            what = _BENDS.get(bend, f"refuses {bend}, which is now left out")
            log.info("%s at %s %s.", self.model_name, self.endpoint.label, what)
        self._bends |= bends
        with answer.billing(self.endpoint):
            # A host's own counts are no sure sign that it lowered the limit.
            limit = body.get("max_completion_tokens") or body.get("max_tokens")
            return answer.as_reply(limit if self.takes_ids and isinstance(limit, int) else None)

    async def post_chat(self, body: dict[str, Any]) -> TextReply:
        raise NotImplementedError

    def own_fields(self, request: Request) -> dict[str, Any]:
        """What this kind of server is sent beside the fields that every one knows."""
        return {}

    def _body(self, request: Request, bends: Bends) -> dict[str, Any]:
        messages = escaped_for(
            request, without_system_role(request.messages) if "system" in bends else request.messages
        )
        unasked = self.own_fields(request) | request.sampling.portable(request.seed)
        left_out = bends - self._chosen(request)
        body = {name: value for name, value in unasked.items() if name not in left_out}
        body["model"], effort = self.adapter or self.model_name, self.endpoint.reasoning_effort
        if "responses" in bends:
            body.pop("seed", None)  # That API has none.
            body |= {"max_output_tokens": request.max_tokens, "store": False} | responses_fields(messages, request)
            body |= {"reasoning": {"effort": effort}} if effort else {}
        else:
            limit = "max_completion_tokens" if "max_completion_tokens" in bends else "max_tokens"
            body |= {limit: request.max_tokens} | chat_fields(messages, request)
            body |= {"reasoning_effort": effort} if effort else {}
            body |= {"tool_choice": "none"} if request.tools and "tool_parser" in bends else {}
        return body | self.endpoint.extra_body

    def _bend_for(self, error: CallError, request: Request, body: dict[str, Any]) -> str | None:
        """The change that a refusal asks for, unless it would undo what the user has set."""
        said = str(error)
        if "v1/responses" in said and error.status in (400, 404) and not (self.takes_ids or self.endpoint.api):
            return "responses"
        if not isinstance(error, Refused):
            return None
        if "max_completion_tokens" in said and "max_tokens" in body:
            return "max_completion_tokens"
        if "--enable-auto-tool-choice" in said or "--tool-call-parser" in said:
            return "tool_parser"
        if _NO_SYSTEM_ROLE.search(said) and self.endpoint.family.system_role is None:
            return "system"
        # Mistral's tokenizers say "chat_template is not supported" of its variables too.
        named = [name for name in _DROPPABLE if re.search(name.removesuffix("_kwargs").replace("_", ".?"), said, re.I)]
        return next((name for name in named if name in body and name not in self._chosen(request)), None)

    def _chosen(self, request: Request) -> set[str]:
        """The fields that the user has set."""
        variables = ["chat_template_kwargs"] if any(request.template_kwargs.values()) else []
        return {*self.endpoint.sampling.model_fields_set, *self.endpoint.extra_body, *variables}
