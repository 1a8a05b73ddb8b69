"""Finding out which backend speaks to an endpoint."""

import importlib.util

from proxy.backends.atropos_vllm import AtroposVllmBackend
from proxy.backends.base import Backend
from proxy.backends.http import Http
from proxy.backends.llamacpp import LlamaCppBackend
from proxy.backends.openai import Listing, OpenAiBackend
from proxy.backends.sglang import SglangBackend
from proxy.backends.vllm import VllmBackend
from proxy.endpoint import Endpoint
from proxy.errors import CallError, SetupError

_BY_TYPE = {backend.kind: backend for backend in (VllmBackend, SglangBackend, LlamaCppBackend, OpenAiBackend)}


async def open_backend(endpoint: Endpoint) -> Backend:
    if endpoint.server_type == "local":
        if importlib.util.find_spec("torch") is None:
            raise SetupError("server_type local needs torch; install this project with its [local] extra")
        from proxy.backends.local import LocalBackend

        return LocalBackend(endpoint)
    http = Http(endpoint)
    try:
        return await _over_http(endpoint, http)
    except BaseException:
        await http.close()
        raise


async def _over_http(endpoint: Endpoint, http: Http) -> Backend:
    """The backend for the declared type of server, or else for the type that its routes and model list show."""
    declared = endpoint.server_type
    if declared not in (None, "vllm"):
        return _BY_TYPE[str(declared)](endpoint, http)
    try:
        models = (await http.fetch(f"{http.api}/models", Listing)).data
    except CallError as error:
        if error.status not in (404, 405):
            raise
        if declared == "vllm" or await _has_generate_route(http):
            return AtroposVllmBackend(endpoint, http)
        return OpenAiBackend(endpoint, http)
    owner = declared or (models[0].owned_by if models else None)
    return _BY_TYPE.get(owner or "", OpenAiBackend)(endpoint, http)


async def _has_generate_route(http: Http) -> bool:
    """Whether the server has /generate.

    A route that takes only POST answers a GET with 405, and one that is not there with 404.
    """
    try:
        await http.send(f"{http.root}/generate")
    except CallError as error:
        return error.status == 405
    return False
