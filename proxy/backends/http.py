"""JSON over aiohttp to a self-hosted server, with every way of failing turned into a CallError."""

from typing import Any

import aiohttp
import msgspec

from proxy.backends.connection import CONNECT_SECONDS, Connection, Shape, cannot_connect, parse
from proxy.backends.statuses import error_for
from proxy.endpoint import Endpoint
from proxy.errors import Down, Failed

# Below uvicorn's 5 s, so that no request is sent down a connection that the server is closing.
_KEEP_ALIVE_SECONDS = 3


class Http:
    """An HTTP client for one endpoint, with its pool of connections. A call takes far less CPU than the SDK's."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._connection = connection = Connection(endpoint)
        self.api = connection.url
        self.root = self.api.removesuffix("/v1")
        tls = connection.tls if endpoint.ca_bundle else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=tls),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    async def fetch(self, url: str, shape: type[Shape], body: dict[str, Any] | None = None) -> Shape:
        """As `send`, with the reply parsed as `shape`."""
        return parse(await self.send(url, body), shape)

    async def send(self, url: str, body: dict[str, Any] | None = None) -> str:
        """POST `body`, or GET without one."""
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url,
                data=None if body is None else msgspec.json.encode(body),
                headers=self._connection.headers(),
                proxy=self._connection.proxy,
                allow_redirects=False,
            ) as response:
                text = await self._connection.read(response.status, response.content.iter_any())
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            raise cannot_connect(error) from None
        except aiohttp.ConnectionTimeoutError:
            raise Down(f"cannot connect within {CONNECT_SECONDS} s") from None
        except aiohttp.ClientError as error:
            # The error's own text can quote the request's headers.
            raise Failed(f"the connection broke ({type(error).__name__})") from None
        if response.status == 200:
            return text
        raise error_for(response.status, text, response.headers)
