"""The inspector's web server. It has a thread of its own, and never touches the node.

Everything is served under the token, so the page needs no cookie, which a browser would also send
to other ports. Another site can make a browser send requests to loopback. Such a request is refused
by its `Origin` header or, if the site's name has been pointed at this machine, by its `Host`
header.
"""

from __future__ import annotations

import asyncio
import hmac
import json
import re
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from importlib import resources
from pathlib import PurePath
from typing import Any, Final

from aiohttp import web

Ask = Callable[[str, Mapping[str, str]], Future[Any]]

PATIENCE: Final = 20.0  # seconds to wait for the node's answer
ACTIONS: Final = frozenset({"play"})  # which take a POST; all else only reads
TYPES: Final = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK: Final = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class WebServer:
    """Serves the page's files on `listener`, and passes the page's queries to `ask`."""

    def __init__(self, listener: socket.socket, token: str, ask: Ask) -> None:
        self._token = token.encode()
        self._ask = ask
        self._files = {
            file.name: file.read_bytes()
            for file in (resources.files(__package__) / "page").iterdir()
        }
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run, args=(listener,), name="replicast inspector", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop the server, and wait for its thread to end."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        host = request.headers.get("Host", "")
        token, slash, path = request.path[1:].partition("/")
        if not _LOOPBACK.fullmatch(host):
            return _refuse(403, "The inspector answers only to localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _refuse(403, "The inspector answers only its own page.")
        if not hmac.compare_digest(token.encode(errors="replace"), self._token):
            return _refuse(403, "The token is missing or wrong. Open the inspector's whole URL.")
        if not slash:
            return web.Response(status=308, headers={**HEADERS, "Location": f"/{token}/"})
        question = path.removeprefix("api/")
        if request.method != ("POST" if question in ACTIONS else "GET"):
            return _refuse(405, f"{request.method} is not for this page.")
        if question != path:
            return await self._answer(question, dict(request.query))
        if (name := path or "index.html") not in self._files:
            return _refuse(404, "There is no such page.")
        kind = TYPES[PurePath(name).suffix]
        return web.Response(
            body=self._files[name], content_type=kind, charset="utf-8", headers=HEADERS
        )

    async def _answer(self, question: str, arguments: Mapping[str, str]) -> web.Response:
        try:
            pending = asyncio.wrap_future(self._ask(question, arguments))
            answer = await asyncio.wait_for(pending, PATIENCE)
        except TimeoutError:
            return _refuse(503, "The node is not being updated.")
        except ValueError as error:
            return _refuse(400, str(error))
        if isinstance(answer, bytes):
            return web.Response(body=answer, headers=HEADERS)
        return web.Response(
            text=json.dumps(answer), content_type="application/json", headers=HEADERS
        )


def _refuse(status: int, why: str) -> web.Response:
    body = why.encode(errors="replace")
    return web.Response(status=status, body=body, content_type="text/plain", headers=HEADERS)
