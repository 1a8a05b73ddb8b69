"""Finding out which backend speaks to an endpoint."""

import importlib.util
from contextlib import suppress

from proxy.backends.atropos_vllm import AtroposVllmBackend
from proxy.backends.base import Backend
from proxy.backends.hosted import HostedBackend
from proxy.backends.http import Http
from proxy.backends.llamacpp import LlamaCppBackend
from proxy.backends.self_hosted import Listing
from proxy.backends.sglang import SglangBackend
from proxy.backends.tinker_atropos import TinkerAtroposBackend
from proxy.backends.vllm import VllmBackend
from proxy.endpoint import Endpoint
from proxy.errors import CallError, Down, Refused, SetupError, Unreadable

_BY_TYPE = {backend.kind: backend for backend in (VllmBackend, SglangBackend, LlamaCppBackend)}


async def open_backend(endpoint: Endpoint) -> Backend:
    if endpoint.server_type == "local":
        if importlib.util.find_spec("torch") is None:
            raise SetupError("server_type local needs torch; install this project with its [local] extra")
        from proxy.backends.local import LocalBackend

        return LocalBackend(endpoint)
    if endpoint.server_type != "openai" and not (endpoint.api or endpoint.is_azure):
        http, backend = Http(endpoint), None
        try:
            if backend := await _self_hosted(endpoint, http):
                return backend
        finally:
            if backend is None:
                await http.close()
    return await HostedBackend.open(endpoint)


async def _self_hosted(endpoint: Endpoint, http: Http) -> Backend | None:
    """The backend for the declared type of server, or else for the type that its routes and model list show."""
    declared = endpoint.server_type
    try:
        models = (await http.fetch(f"{http.api}/models", Listing)).data
    except CallError as error:
        if error.status in (404, 405):
            return await _without_a_list(endpoint, http)
        # A host's list may have another shape, or want another kind of key than its chat route does.
        is_locked = isinstance(error, Down) and error.status in (401, 403)
        if declared or not (is_locked or isinstance(error, Refused | Unreadable)):
            raise
        return None
    owner = declared or (models[0].owned_by if models else None)
    if owner == "local" and await _has_generate_route(http):  # SGLang's router.
        owner = "sglang"
    return _BY_TYPE[owner](endpoint, http) if owner in _BY_TYPE else None


async def _without_a_list(endpoint: Endpoint, http: Http) -> Backend | None:
    declared = endpoint.server_type
    if declared or await _has_generate_route(http):
        with suppress(CallError):
            if "trainer_initialized" in await http.send(f"{http.root}/health"):
                return TinkerAtroposBackend(endpoint, http)
        return (AtroposVllmBackend if declared in (None, "vllm") else _BY_TYPE[str(declared)])(endpoint, http)
    return None


async def _has_generate_route(http: Http) -> bool:
    """A route that takes only POST answers a GET with 405, and one that is not there with 404."""
    try:
        await http.send(f"{http.root}/generate")
    except CallError as error:
        return error.status == 405
    return False
