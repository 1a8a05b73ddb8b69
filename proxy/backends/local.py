"""A transformers model in this process. The requests that wait are sampled as one batch."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from proxy.backends.base import Backend
from proxy.backends.local_sampler import sample_batch
from proxy.calls import Reply, Request, exact_reply
from proxy.checkpoints import by_step, weights_in
from proxy.endpoint import Endpoint
from proxy.errors import CallError, Failed, SetupError
from proxy.tokens.loading import loading_quietly

log = logging.getLogger(__name__)

# The matches of a cohort ask within moments of each other; without this the first would go alone.
_GATHER_SECONDS = 0.05


class LocalBackend(Backend):
    """The backend that samples from a transformers model in this process, and follows its weights_dir."""

    kind = "local"
    takes_text = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._model: Any = None
        self._version = "base"
        self._waiting: list[tuple[Request, asyncio.Future[Reply | Exception]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._closing = threading.Event()

    async def describe(self) -> None:
        if penalties := [name for name in self.endpoint.sampling.reshaped_by() if name.endswith("penalty")]:
            raise SetupError(f"server_type local has no {penalties[0]}; take it out of sampling")
        if self.endpoint.pinned_adapter:
            self.adapters = weights_in(self.endpoint.weights_dir)
        if self._model is None:
            self._model = await asyncio.to_thread(self._load_model)
            self.context_length = getattr(self._model.config, "max_position_embeddings", None)

    async def generate(self, request: Request) -> Reply:
        answer: asyncio.Future[Reply | Exception] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        outcome = await answer
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def close(self) -> None:
        self._closing.set()
        if self._worker:
            await self._worker

    def _load_model(self) -> Any:
        on_gpu = torch.cuda.is_available()
        try:
            # Half precision is slow on most CPUs, and its logprobs depend on the batch.
            with loading_quietly():
                from transformers import AutoModelForCausalLM

                model: Any = AutoModelForCausalLM.from_pretrained(
                    self.model_name, dtype="auto" if on_gpu else torch.float32
                )
        except (OSError, ValueError) as error:
            raise SetupError(
                f"cannot load {self.model_name!r} ({str(error).splitlines()[0]}); "
                "set model_name to a Hugging Face model or a folder that holds one"
            ) from None
        return model.to("cuda" if on_gpu else "cpu").eval()

    async def _work(self) -> None:
        """Sample the waiting requests, a batch at a time, until none are left."""
        while self._waiting and not self._closing.is_set():
            await asyncio.sleep(_GATHER_SECONDS)
            batch = [(request, answer) for request, answer in self._waiting if not answer.done()]
            self._waiting = []
            if not batch:
                return
            outcomes: Sequence[Reply | Exception]
            try:
                outcomes = await asyncio.to_thread(self._sample, [request for request, _ in batch])
            except SetupError as error:
                outcomes = [error] * len(batch)
            except Exception as error:  # Out of memory, say: every caller must hear of it.
                outcomes = [Failed(f"the local model failed ({error!r})")] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if not answer.done():
                    answer.set_result(outcome)

    def _sample(self, requests: list[Request]) -> list[Reply | Exception]:
        self._load_weights()
        outcomes: list[Reply | Exception] = []
        for request, draft in zip(requests, sample_batch(self._model, requests, self._closing), strict=True):
            try:
                outcomes.append(
                    exact_reply(
                        request,
                        text="",
                        finish=draft.finish,
                        ids=draft.ids,
                        logprobs=draft.logprobs,
                        weight_versions=[self._version],
                    )
                )
            except CallError as error:
                outcomes.append(error)
        return outcomes

    def _load_weights(self) -> None:
        """Take up the checkpoint that the entry names, or else the newest."""
        folder, is_pinned = self.endpoint.weights_dir, self.endpoint.pinned_adapter
        steps = by_step(weights_in(folder))
        wanted = self.adapter if is_pinned else steps[max(steps)] if steps else None
        if folder is None or wanted in (None, self._version):
            return
        path = folder / f"{wanted}.safetensors"
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            if is_pinned:
                raise SetupError(f"Cannot read {path} ({error}). Restore it, or leave that checkpoint out.") from None
            log.warning("Cannot read %s yet (%s); still sampling from %s.", path, error, self._version)
            return
        shapes = {name: tensor.shape for name, tensor in self._model.state_dict().items()}
        if misfits := [name for name, tensor in tensors.items() if shapes.get(name) != tensor.shape]:
            raise SetupError(
                f"{path} does not fit {self.model_name} (at {misfits[0]}). "
                "Point weights_dir at the folder where this model's trainer saves."
            )
        self._model.load_state_dict(tensors, strict=False)
        self._version = path.stem
        log.info("The local model now samples from %s.", self._version)
