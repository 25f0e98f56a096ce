"""Serves one page and its routes to whoever has the token, on loopback."""

import re
import secrets
import sys
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from gputime.errors import GputimeError
from gputime.profile.metadata import encode_json
from gputime.viewer.routes import Route

# Any port, since SSH may forward from another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class Server(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would take a port that is in use

    def __init__(self, port: int, page: str, routes: Mapping[str, Route]) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise GputimeError(
                f"Cannot listen on port {port}: {error.strerror}.", "Choose another with --port N."
            ) from None
        self.token = secrets.token_urlsafe(24)
        self.page, self.routes = page, routes

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"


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
            return HTTPStatus.OK, self.server.page
        if address.path not in self.server.routes:
            return HTTPStatus.NOT_FOUND, "There is no such page."
        parameters, answer = self.server.routes[address.path]
        names = parameters.split()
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
