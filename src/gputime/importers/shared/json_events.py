"""Streams the events of a Chrome-format trace that may be huge, cut off or badly escaped.

Streaming parsers are too slow for gigabytes, so this cuts the text between events and gives msgspec
a few megabytes at a time. Only a batch that fails is looked at event by event.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec

from gputime.errors import GputimeError
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource, straighten

MAX_EVENT_BYTES = 16 << 20
_MAX_PIECES_AN_EVENT = 256

_KEY = rb'"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp|s)"\s*:'
EVENTS_START = re.compile(
    rb'"traceEvents"\s*:\s*\[|^[ \t]*\[(?=\s*\{\s*' + _KEY + rb")", re.MULTILINE
)
_BOUNDARY = re.compile(rb"(?<=\})\s*,\s*(?=\{\s*" + _KEY + rb")")
_ARRAY_END = re.compile(rb"(?:^|(?<=\}))\s*(?:,\s*(?:\{\s*\}\s*)?)?\]")  # JAX ends the list with {}
_PHASE = re.compile(rb'"ph"\s*:\s*"[XBE]"')
_NAME = re.compile(rb'("name"\s*:\s*)"(.*?)"(?=\s*(?:,\s*' + _KEY + rb"|\}\s*$))", re.DOTALL)
_ANY_STRING = re.compile(rb'(":\s*)"(.*?)"(?=\s*(?:,\s*"[^"\n]*"\s*:|\}))', re.DOTALL)
_NOT_A_NUMBER = re.compile(rb'(":\s*)-?(?:nan|NaN|inf|Infinity)\b')

_E = TypeVar("_E")


class EventStream(Generic[_E]):
    def __init__(self, source: TextSource, event: type[_E], strict: bool = True) -> None:
        """Without `strict`, "7" and 7.0 are read as the integer that a field asks for."""
        self.repaired = self.skipped = 0
        self.is_closed = False  # the closing bracket of the list of events was seen
        self._source = source
        self._one = msgspec.json.Decoder(event, strict=strict)
        self._many = msgspec.json.Decoder(list[event], strict=strict)  # type: ignore[valid-type]
        self._before = self._after = b""

    def batches(self) -> Iterator[list[_E]]:
        text, has_begun = b"", False
        for block in self._blocks():
            if self.is_closed:
                self._after += block[: max(0, MAX_EVENT_BYTES - len(self._after))]
                continue
            text += block
            if not has_begun and (start := EVENTS_START.search(text)):
                self._before, text, has_begun = text[: start.start()], text[start.end() :], True
            if has_begun and (cut := _last_boundary(text)):
                events, unfinished = self._decode(text[: cut.start()], is_last=False)
                if self.is_closed:
                    self._after += text[cut.start() :]
                text = (unfinished + b"," if unfinished else b"") + text[cut.end() :]
                yield events
            if len(text) > MAX_EVENT_BYTES:
                raise GputimeError(
                    f"{self._source.path} has an event of over {MAX_EVENT_BYTES >> 20} MiB, which is the limit.",
                    "Export the trace again.",
                )
        if has_begun and not self.is_closed:
            yield self._decode(text, is_last=True)[0]

    def report_to(self, sink: Sink) -> None:
        """Says what had to be repaired or is missing. Call it after the last batch."""
        sink.counts["repaired"] += self.repaired
        sink.counts["skipped"] += self.skipped
        if self._source.is_cut_off or not self.is_closed:
            sink.cut_off(self._source.path)
        elif _PHASE.search(self._after):
            sink.goes_on_after_its_end(self._source.path)

    def metadata(self, key: str) -> Any:
        """Returns a value from outside the list of events. It is parsed alone, as others may be broken."""
        text = (self._before + self._after).decode(errors="replace")
        found = re.search(rf'"{key}"\s*:\s*', text)
        try:
            return json.JSONDecoder().raw_decode(text, found.end())[0] if found else None
        except (ValueError, RecursionError):
            return None

    def _blocks(self) -> Iterator[bytes]:
        is_curly = None
        for block in self._source.blocks():
            if is_curly is None:
                is_curly = block.count("”".encode()) > block.count(b'"')
            yield straighten(block.decode(errors="replace")).encode() if is_curly else block

    def _decode(self, text: bytes, is_last: bool) -> tuple[list[_E], bytes]:
        """Returns the events, and the text of a last one that continues in the next batch."""
        try:
            try:
                return self._many.decode(b"[" + text + b"]"), b""
            except (msgspec.DecodeError, UnicodeDecodeError):
                return self._decode_pieces(_BOUNDARY.split(text), is_last)
        except RecursionError:
            raise GputimeError(
                f"{self._source.path} nests its JSON about a thousand levels deep, which is the limit.",
                "Export the trace again.",
            ) from None

    def _decode_pieces(self, pieces: list[bytes], is_last: bool) -> tuple[list[_E], bytes]:
        events: list[_E] = []
        place = 0
        while place < len(pieces):
            # A list of objects inside an event looks like boundaries, so join pieces until it parses.
            joinable = min(_MAX_PIECES_AN_EVENT, len(pieces) - place)
            for count in range(1, joinable + 1):
                piece = b",".join(pieces[place : place + count])
                event, goes_on = self._decode_one(piece)
                if not goes_on:
                    break
            if goes_on and place + count == len(pieces) and not is_last:
                return events, piece
            if event is None:
                count = 1
                event = self._decode_final(piece, pieces[place + 1 :])
            if event is not None:
                events.append(event)
            if self.is_closed:
                break
            self.skipped += event is None and not (is_last and place + 1 == len(pieces))
            place += count
        return events, b""

    def _decode_one(self, piece: bytes) -> tuple[_E | None, bool]:
        """Returns (event, False) if the text parses, with repairs if necessary.

        Otherwise it returns None, and whether the text seems to be cut short.
        """
        goes_on = False
        for attempt, text in enumerate(_repairs(piece)):
            try:
                event = self._one.decode(text)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if "trailing characters" in str(error):
                    break
                goes_on = goes_on or "truncated" in str(error)
            else:
                self.repaired += attempt > 0
                return event, False
        return None, goes_on

    def _decode_final(self, piece: bytes, following: list[bytes]) -> _E | None:
        """Decodes the last event, whose text runs on into the end of the list and what follows."""
        for tries, end in enumerate(_ARRAY_END.finditer(piece)):
            head = piece[: end.start()]
            event = self._decode_one(head)[0]
            if event is not None or not head.strip():
                self.is_closed = True
                self._after = b",".join([piece[end.end() :], *following])
                return event
            if tries > _MAX_PIECES_AN_EVENT:
                break
        return self._decode_one(piece.rstrip().rstrip(b","))[0]


def _last_boundary(text: bytes) -> re.Match[bytes] | None:
    for start in (max(0, len(text) - 65536), 0):
        if boundaries := list(_BOUNDARY.finditer(text, start)):
            return boundaries[-1]
    return None


def _repairs(piece: bytes) -> Iterator[bytes]:
    """Yields the text as it is, and then with more and more repairs.

    PyTorch has written names with bare backslashes, bare quotes and bytes that are not UTF-8.
    """
    yield piece
    piece = _NOT_A_NUMBER.sub(rb"\1null", piece.decode(errors="replace").encode())
    yield piece
    if len(piece) <= 1 << 16:  # the patterns can take quadratic time
        yield _NAME.sub(_escaped, piece, count=1)
        yield _ANY_STRING.sub(_escaped, piece)


def _escaped(match: re.Match[bytes]) -> bytes:
    try:
        return match[1] + msgspec.json.encode(msgspec.json.decode(b'"' + match[2] + b'"'))
    except msgspec.DecodeError:
        return match[1] + msgspec.json.encode(match[2].decode())
