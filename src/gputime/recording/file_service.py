"""Makes and opens files of the profile for processes that cannot do so themselves.

A worker that has dropped its privileges gets a descriptor of its own log from the launcher, so the
profile need not be writable for its user. collector/os/linux/file_service.cpp is the other end.
"""

import array
import errno
import hmac
import os
import re
import socket
import sys
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from gputime.profile.unrecorded import MARKER
from gputime.recording.own_processes import folder_pattern

assert sys.platform != "win32"

_PART_BYTES = 32
_LONGEST_QUESTION = 512
_FOLDER = r"(?P<folder>[\w-]*-\d+-[0-9a-f]{8})"
_LOG = r"\d{6,9}\.log"
# The only paths that each kind of request may name.
_ALLOWED = {
    "d": re.compile(_FOLDER),
    "c": re.compile(rf"{_FOLDER}/({_LOG}|write-error-\d+|obeyed-[\w-]+)|{MARKER.pattern}"),
    "a": re.compile(rf"{_FOLDER}/{_LOG}"),
    "r": re.compile("control"),
}
_OPEN_FLAGS = {
    "c": os.O_WRONLY | os.O_CREAT | os.O_EXCL,
    "a": os.O_WRONLY | os.O_APPEND,
    "r": os.O_RDONLY,
}


class FileService:
    """Any user can send to its socket, so it answers only those who know the ticket."""

    def __init__(self, profile: Path, invocation_id: str) -> None:
        """Raises OSError."""
        self._profile = profile
        self._invocation_id = invocation_id
        name, question_secret, answer_secret = (os.urandom(_PART_BYTES // 2).hex() for _ in "123")
        self.ticket = name + question_secret + answer_secret
        self._question_secret = question_secret.encode()
        self._answer_secret = answer_secret.encode()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(f"\0{name}")

    def answer_next(self) -> None:
        """Answers one request, if one is waiting."""
        with suppress(OSError), ExitStack() as opened:
            question, asker = self.socket.recvfrom(_LONGEST_QUESTION)
            if not asker or not hmac.compare_digest(question[:_PART_BYTES], self._question_secret):
                return
            request, error, attached = question[_PART_BYTES:].decode("ascii", "replace"), 0, []
            try:
                if (descriptor := self._perform(request[:1], request[1:], opened)) is not None:
                    numbers = array.array("i", [descriptor])
                    attached.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers))
            except OSError as failure:
                error = failure.errno or errno.EIO
            self.socket.sendmsg([self._answer_secret, bytes([error])], attached, 0, asker)

    def _perform(self, kind: str, path: str, opened: ExitStack) -> int | None:
        """Returns the descriptor to pass on, if the request asks for one."""
        if not self._is_allowed(kind, path):
            raise PermissionError(errno.EACCES, path)
        if kind == "d":
            (self._profile / path).mkdir()
            return None
        # No link is followed, in case others may write to the profile.
        descriptor = os.open(self._profile, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, descriptor)
        *folders, name = path.split("/")
        steps = [*((each, os.O_DIRECTORY) for each in folders), (name, _OPEN_FLAGS[kind])]
        for step, flags in steps:
            flags |= os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(step, flags, 0o666, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        return None if kind == "c" else descriptor

    def _is_allowed(self, kind: str, path: str) -> bool:
        if not (found := kind in _ALLOWED and _ALLOWED[kind].fullmatch(path)):
            return False
        parts = found.groupdict()
        if folder := parts.get("folder"):
            return fnmatchcase(folder, folder_pattern(self._invocation_id))
        return parts.get("launcher") in (None, self._invocation_id)
