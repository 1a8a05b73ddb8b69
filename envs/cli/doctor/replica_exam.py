"""The checks of one replica."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from envs.cli.doctor.findings import Finding, Verdict
from envs.core.config.parts import POLICY
from envs.core.game import Decision, read_reply
from envs.run.assembly import Assembly
from envs.run.models.checks import check_trainable, reshaping_doubt
from envs.run.models.limits import check_fit, check_text_fit, least_limit
from envs.run.models.pools import model_of
from proxy.calls import Caller, Message, Messages, Request
from proxy.endpoint import Endpoint, Sampling
from proxy.errors import CallError, GaveUp, PromptTooLong, RateLimited, SetupError
from proxy.routing.connect import connect
from proxy.routing.expected import Expected
from proxy.routing.pool import Pool
from proxy.routing.replica import Replica
from proxy.tokens.chat import Chat, Exchange, Model

_OPEN_QUESTION = [Message(role="user", content="Name a colour. Reply with one word.")]
NOT_MADE = "so the later checks were not made"
_BRIEF_REPLY = 24
_DRAWS = 12
# Half precision moves a logprob by about 0.03; halving the temperature moves an unlikely token's far more.
_NOISE = 0.1
_UNLIKELY = -0.3


class ReplicaExam:
    """The checks of one replica, in order: its model, context, ids, tokenizer, logprobs and a real decision."""

    def __init__(self, assembly: Assembly, name: str, endpoint: Endpoint) -> None:
        self.name = name
        self.findings: list[Finding] = []
        self.model: Model[Pool] | None = None
        self.exchange: Exchange | None = None
        self._env = assembly.config.env
        self._tokenizers = assembly.tokenizers
        self._endpoint = endpoint
        self._check = "model"

    async def run(self, decision: Decision[Any], barest: Sequence[Messages], deadline: float) -> None:
        pool, replica = None, Replica(self._endpoint, wants_ids=self.name == POLICY, expected=Expected())
        replica.probe_seconds = None
        try:
            async with asyncio.timeout_at(deadline):
                if self.name == POLICY:
                    check_trainable([self._endpoint])
                pool = Pool(self.name, await connect(self.name, [replica]), patience=5)
                backend = pool.backends[0]
                self._found("ok", f"{backend.adapter or backend.model_name}, on a server of type {backend.kind}")
                self._check = "tokenizer"
                model = await model_of(pool, self._env, self._tokenizers)
                self._check = "family"
                for doubt in model.family.doubts:
                    self._found("warn", f"{doubt[0].upper()}{doubt[1:]}.")
                self._check = "tokenizer"
                if model.template and self._endpoint.server_type != "local":
                    await replica.check_a_reply()
                self.model = replace(model, token_limit=least_limit(self._env, pool).tokens)
                await self._context(self.model, barest)
                if self.model.template:
                    await self._ids_and_tokenizer(self.model, decision)
                if self.name == POLICY:
                    await self._logprobs(self.model)
                # Last, since a model that thinks may need longer than there is.
                await self._decision(self.model, decision)
        except SetupError as error:
            self._found("FAIL", str(error))
        except RateLimited as error:
            self._cut_short("warn", f"It is busy ({error})", "Run this again later.")
        except (GaveUp, CallError, PromptTooLong) as error:
            is_hosted = replica.backend and not replica.backend.takes_ids
            where = "Check" if is_hosted else "See the server's log, and check tokenizer_name,"
            self._found("FAIL", f"{error}. {where} the prompts, sampling and extra_body.")
        except TimeoutError:
            # A server that has told what it serves is there, and may only be slow.
            is_there = replica.backend is not None and (replica.described or self._endpoint.server_type == "local")
            late, fix = (
                f"No answer within {self._env.doctor_timeout:g} s",
                "To wait longer, raise --env.doctor_timeout.",
            )
            self._cut_short("warn" if is_there else "FAIL", late, fix)
        finally:
            if pool:
                await pool.close()

    def _cut_short(self, verdict: Verdict, cause: str, fix: str) -> None:
        self._found(verdict, f"{cause}, {NOT_MADE}. {fix}")

    def _found(self, verdict: Verdict, detail: str) -> None:
        self.findings.append(Finding(f"{self.name} at {self._endpoint.label}", self._check, verdict, detail))

    async def _context(self, model: Model[Pool], barest: Sequence[Messages]) -> None:
        self._check = "context"
        limit = least_limit(self._env, model.sampler)
        if model.template:
            needed = check_fit(self.name, model.template, model.max_reply_tokens, limit, barest)
        else:
            needed = await check_text_fit(model, limit, barest)
        known = f"{limit.source} is {limit.tokens}" if limit.source else "the server takes its largest bare prompt"
        self._found("ok", f"the game needs {needed} tokens; {known}")

    async def _decision(self, model: Model[Pool], decision: Decision[Any]) -> None:
        self._check = "decision"
        self.exchange = exchange = await Chat(model, Caller(), grow=False).ask(decision.prompts(), seed=1)
        reply, answer = exchange.served.reply, model.answer_in(exchange.text, opened=exchange.thinking_opened)
        reading = read_reply(decision, answer, cut_off=reply.finish == "length")
        legal = f"{reading.parts - reading.faults} of {reading.parts} parts legal, in {reply.reply_tokens} tokens"
        # A policy can learn its way out of this; an opponent cannot.
        bad: Verdict = "FAIL" if reading.faults == reading.parts and self.name != POLICY else "warn"
        if reply.finish == "length":
            self._found(bad, f"{legal}, and cut off. Raise max_reply_tokens, or have it think less.")
        elif reading.faults:
            self._found(bad, f"{legal}: {exchange.text[:80]!r}. Try a stronger model, or simpler prompts.")
        else:
            self._found("ok", legal)

    async def _ids_and_tokenizer(self, model: Model[Pool], decision: Decision[Any]) -> None:
        assert model.template
        self._check = "ids"
        brief = replace(model, max_reply_tokens=min(model.max_reply_tokens, _BRIEF_REPLY))
        exchange = await Chat(brief, Caller(), grow=False).ask(decision.prompts(), seed=0)
        replica, reply = model.sampler.replicas[0], exchange.served.reply
        self._found("ok", f"{len(reply.ids)} ids came back, each with its logprob")
        self._check = "tokenizer"
        if replica.endpoint.server_type == "local":
            self._found("ok", "it is loaded in this process")
            return
        if model.sampler.backends[0].takes_text:
            asked = Request(1, model.sampling, 0, messages=_OPEN_QUESTION, template_kwargs=model.family.variables)
            counts = (await replica.probe(asked)).prompt_tokens, model.template.count(_OPEN_QUESTION)
            if counts[0] != counts[1]:
                self._found(
                    "warn",
                    f"Its chat template makes {counts[0]} tokens of a message, and ours {counts[1]}. Training uses "
                    "ours; check that tokenizer_name is this very model's.",
                )
                return
        self._found("ok", "the server reads ids as we do")

    async def _logprobs(self, model: Model[Pool]) -> None:
        """Check that the server's logprobs are those that a trainer would compute."""
        self._check = "logprobs"
        warm, cool = await self._first_tokens(model, 1), await self._first_tokens(model, 0.5)
        both = [token for token in warm if token in cool]
        scaled = any(abs(warm[token] - cool[token]) > _NOISE for token in both)
        unscaled = not scaled and any(warm[token] < _UNLIKELY for token in both)
        temperature = model.sampling.temperature
        fix = model.sampler.backends[0].temperature_fix or "unset SGLANG_RETURN_ORIGINAL_LOGPROB, or use temperature 1"
        if not any((*warm.values(), *cool.values())):
            self._found("FAIL", "Every logprob is 0. Take any constraint or greedy override off the server.")
        elif doubt := reshaping_doubt(model):
            self._found("warn", doubt)
        elif temperature == 1:
            self._found("ok", "sampling is unconstrained at temperature 1, where a server and a trainer agree")
        elif scaled:
            self._found("ok", "they are taken after the temperature, as a trainer's are")
        elif unscaled:
            self._found("FAIL", f"They ignore the temperature of {temperature}, and a trainer's do not: {fix}.")
        else:
            self._found("warn", f"Could not tell whether they heed the temperature of {temperature}: {fix}.")

    async def _first_tokens(self, model: Model[Pool], temperature: float) -> dict[int, float]:
        """The logprob of each first token that a few draws at this temperature give, by id."""
        assert model.template
        ids = model.template.encode(model.template.render(_OPEN_QUESTION))
        requests = [Request(1, Sampling(temperature=temperature), seed, ids=ids) for seed in range(_DRAWS)]
        replies = await asyncio.gather(*(model.sampler.call(request, Caller()) for request in requests))
        return {served.reply.ids[0]: served.reply.logprobs[0] for served in replies}
