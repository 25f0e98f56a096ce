"""Serves one profile to whoever has the token, on loopback. Every parameter is an integer."""

import re
import secrets
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from gputime.errors import GputimeError
from gputime.profile.metadata import encode_json
from gputime.profile.profile import Profile
from gputime.viewer.frames import Frame
from gputime.viewer.page import page
from gputime.viewer.timeline import Timeline

# Any port, since SSH may forward from another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_MOST_BINS = 16_384


class Server(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would take a port that is in use

    def __init__(self, profile: Profile, port: int) -> None:
        # A thread's first query is slow, so each kind of work keeps one.
        self._zooms, self._slow_work = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise GputimeError(
                f"Cannot listen on port {port}: {error.strerror}.", "Choose another with --port N."
            ) from None
        self.token = secrets.token_urlsafe(24)
        self._timeline = self._zooms.submit(Timeline, profile)
        self.routes: dict[str, tuple[tuple[str, ...], Callable[..., Future[Any]]]] = {
            "/overview": ((), self._on(self._zooms, Timeline.overview)),
            "/frame": (("from", "to", "bins", "first", "last"), self._on(self._zooms, _frame)),
            "/linked": (("process", "start", "end"), self._on(self._zooms, Timeline.linked)),
            "/summary": (("from", "to"), self._on(self._slow_work, Timeline.summary)),
            "/content": ((), cache(lambda: self._slow_work.submit(_content, profile))),
            "/flames": ((), cache(lambda: self._slow_work.submit(_flames, profile))),
        }

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def server_close(self) -> None:
        super().server_close()
        for pool in (self._zooms, self._slow_work):
            pool.shutdown(cancel_futures=True)

    def _on(
        self, pool: ThreadPoolExecutor, answer: Callable[..., Any]
    ) -> Callable[..., Future[Any]]:
        return lambda *numbers: pool.submit(lambda: answer(self._timeline.result(), *numbers))


def _content(profile: Profile) -> object:
    from gputime.viewer.content import content  # the timeline need not wait for these imports

    return content(profile)


def _flames(profile: Profile) -> object:
    from gputime.viewer.flames import flames

    return flames(profile)


def _frame(timeline: Timeline, from_ns: int, to_ns: int, bins: int, first: int, last: int) -> Frame:
    return timeline.frame(
        from_ns, max(from_ns, to_ns), max(1, min(bins, _MOST_BINS)), range(first, last + 1)
    )


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            status, body = self._answer()
            self.send_response(status)
            is_page = status == HTTPStatus.OK and isinstance(body, str)
            self.send_header(
                "Content-Type", f"{'text/html' if is_page else 'text/plain'}; charset=utf-8"
            )
            self.send_header("Cache-Control", "no-store")
            self.send_header("Referrer-Policy", "no-referrer")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("X-Frame-Options", "DENY")
            self.end_headers()
            self.wfile.write(body.encode() if isinstance(body, str) else body)

    def _answer(self) -> tuple[HTTPStatus, str | bytes]:
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, "This page is served only as 127.0.0.1 or localhost."
        if not secrets.compare_digest(query.get("token", "").encode(), self.server.token.encode()):
            return (
                HTTPStatus.FORBIDDEN,
                "Open the whole address that `gputime view` printed, with its token.",
            )
        if address.path == "/":
            return HTTPStatus.OK, page()
        if address.path not in self.server.routes:
            return HTTPStatus.NOT_FOUND, "There is no such page."
        names, answer = self.server.routes[address.path]
        if not all(re.fullmatch(r"-?[0-9]{1,18}", query.get(name, "")) for name in names):
            return HTTPStatus.BAD_REQUEST, f"This needs the integers {', '.join(names)}."
        try:
            return HTTPStatus.OK, encode_json(
                answer(*(int(query[name]) for name in names)).result()
            )
        except GputimeError as error:
            return HTTPStatus.INTERNAL_SERVER_ERROR, str(error)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests carry the token, so they are not logged."""
