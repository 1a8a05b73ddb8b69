"""An endpoint for faults, for load, and for the servers that cannot run here.

Its logprobs are a checksum of all the ids before them, so a row can be checked with no log at hand.
"""

import asyncio
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass
from functools import cache

from aiohttp import web

from envs.testing.scripted import checksum_logprobs
from proxy.tokens.loading import load_tokenizer
from tests.support.wire_shapes import ROUTES

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = 2


@cache
def _word_ids(word):
    return load_tokenizer(MODEL).encode(word, add_special_tokens=False)


def odd_ids(text):
    """Ids that spell `text`, but are not those that the tokenizer would choose."""
    return [token for piece in re.findall(r"(?s).{1,3}", text) for token in _word_ids(piece)]


def play_from_menu(prompt, rng):
    """Mostly legal orders, taken from the options of the prompt's last decision."""
    decision = prompt.rpartition("You are ")[2]
    orders = [
        f"{unit} - {rng.choice(re.findall(r'[A-Z]{3}(?:/[A-Z]C)?', places))}"
        for unit, places in re.findall(r"^([AF] \S+) (?:retreats )?to (.+)$", decision, re.MULTILINE)
    ]
    orders += re.findall(r"^[AF] \S+ [BD]\b", decision, re.MULTILINE)
    if orders and rng.random() < 0.2:
        orders[0] = "A MOS - LON"
    return "<orders>\n" + "\n".join(orders) + f"\n</orders>\n<notes>plan {rng.randrange(10**6)}</notes>"


@dataclass
class Sample:
    body: dict
    headers: dict
    prompt: str
    prompt_ids: list
    text: str
    ids: list
    logprobs: list
    finish: str
    version: str | None


class FakeEndpoint:
    """`kind` is a key of ROUTES. `fault(body)` names what goes wrong with a call."""

    def __init__(
        self, kind="vllm", *, reply=play_from_menu, model=MODEL, context=8192, key=None, keep=True, host="127.0.0.1"
    ):
        self.host = host
        self.kind, self.reply, self.model, self.context, self.key = kind, reply, model, context, key
        self.fault = lambda body: None
        self.delay = lambda: 0
        self.version = None
        self.adapters = []
        self.root = None
        # By path, further routes: a function from the request to a response or to its JSON.
        self.gets = {}
        # From a reply's text to all that is sampled where no stop id ends it first.
        self.spell = lambda text: [*odd_ids(text), END_OF_TURN]
        self.samples = []
        self.faults = Counter()
        self.in_flight = self.most_in_flight = self.port = 0
        self._keep = keep
        self.tokenizer = load_tokenizer(MODEL)
        self._loop = asyncio.new_event_loop()
        self._runner = None
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.start()

    @property
    def url(self):
        return f"http://{self.host}:{self.port}/v1"

    @property
    def decisions(self):
        """Its samples, less the probes."""
        return [sample for sample in self.samples if re.search("You are [A-Z]{3}", sample.prompt)]

    def decode(self, ids):
        return self.tokenizer.decode(ids)

    def entry(self, **settings):
        return {"base_url": self.url, "model_name": self.model, **settings}

    def start(self):
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self):
        if self._runner:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._runner = None

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        if self.kind not in ("atropos", "tinker"):
            app.router.add_get("/v1/models", self._models)
        if self.kind in ("vllm", "llamacpp"):
            app.router.add_post("/tokenize", self._tokenize)
        app.router.add_get("/{route:health|server_info|get_server_info|lora/status}", self._get)
        for route in ROUTES[self.kind]:
            app.router.add_post(route.path, self._handler(route))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]

    def _refusal(self, request):
        given = request.headers.get("Authorization")
        if self.key and given != f"Bearer {self.key}":
            return web.json_response({"error": {"message": f"Incorrect key: {given}"}}, status=401)
        return None

    async def _get(self, request):
        if request.path not in self.gets:
            raise web.HTTPNotFound
        answer = self.gets[request.path](request)
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    async def _tokenize(self, request):
        body = await request.json()
        return web.json_response({"tokens": self.tokenizer.encode(body.get("prompt") or body["content"])})

    async def _models(self, request):
        if request.path in self.gets:
            return await self._get(request)
        length = {"meta": {"n_ctx": self.context}} if self.kind == "llamacpp" else {"max_model_len": self.context}
        base = {"id": self.model, "owned_by": self.kind, "root": self.root, **({} if self.kind == "openai" else length)}
        adapters = [{"id": name, "owned_by": self.kind, "parent": self.model} for name in self.adapters]
        refusal = self._refusal(request)
        return web.json_response({"data": [base, *adapters]}) if refusal is None else refusal

    def _handler(self, route):
        async def handle(request):
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            try:
                refusal = self._refusal(request)
                return await self._answer(request, route) if refusal is None else refusal
            finally:
                self.in_flight -= 1

        return handle

    async def _answer(self, request, route):
        body = await request.json()
        if body.get("model", self.model) not in (self.model, *self.adapters):
            return web.json_response({"error": {"message": "The model does not exist."}}, status=404)
        if self.kind == "sglang" and "text" in body:
            scored = [[None, token, None] for token in self.tokenizer.encode(body["text"])]
            return web.json_response(
                {"meta_info": {"finish_reason": {"type": "length"}, "input_token_logprobs": scored}}
            )
        await asyncio.sleep(self.delay())
        fault = self.fault(body)
        self.faults[fault if isinstance(fault, str | int | None) else fault.status] += 1
        if isinstance(fault, web.Response):
            return fault
        if isinstance(fault, int):
            leak = f"failed for {request.headers.get('Authorization')}"
            return web.json_response({"error": {"message": leak}}, status=fault)
        if fault == "hang":
            await asyncio.sleep(600)
        if fault == "cut":
            request.transport.abort()
            return web.Response()
        if fault == "malformed":
            return web.Response(text="<html>Welcome</html>")
        prompt, limit, seed = route.read(body)
        sample = self._sample(body, dict(request.headers), prompt, limit, seed)
        if len(sample.prompt_ids) >= self.context:
            message = f"This model's maximum context length is {self.context} tokens."
            return web.json_response({"error": {"message": message}}, status=400)
        if fault == "abort":
            sample.ids, sample.logprobs, sample.finish = sample.ids[:1], sample.logprobs[:1], "abort"
        elif fault == "misaligned":
            sample.logprobs = sample.logprobs[:-1]
        elif self._keep:
            self.samples.append(sample)
        return web.json_response(route.write(sample))

    def _sample(self, body, headers, prompt, limit, seed):
        if "messages" in body:
            prompt = self.tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)
            prompt_ids = self.tokenizer.encode(prompt)
        else:
            prompt_ids, prompt = prompt, self.tokenizer.decode(prompt)
        ids = self.spell(self.reply(prompt, random.Random(seed)))
        stops = body.get("sampling_params", body).get("stop_token_ids", ())
        ids = ids[: next((at + 1 for at, token in enumerate(ids) if token in stops), None)]
        ids, finish = ids[:limit], "stop" if len(ids) <= limit else "length"
        logprobs = checksum_logprobs(prompt_ids + ids)[len(prompt_ids) :]
        text = self.tokenizer.decode(ids[:-1] if finish == "stop" else ids)
        return Sample(body, headers, prompt, prompt_ids, text, ids, logprobs, finish, self.version)
