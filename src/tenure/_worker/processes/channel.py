"""The socket between a supervisor and a runner.

Messages travel as marshalled plain values. That is faster than pickle, and a supervisor never
runs a job's code to read one.
"""

from __future__ import annotations

import marshal
import socket
import struct
import threading
from typing import Any, get_args

from tenure._model.attempts import Report
from tenure._model.messages import Message
from tenure._model.outcome import AttemptOutcome

_LENGTH = struct.Struct("!I")
_VERSION = 2
"""The version of marshal's format. Later ones check every value for repeats, which is slower."""
_CLASSES: tuple[Any, ...] = (*get_args(Message), AttemptOutcome, Report)
_NUMBERS = {cls: number for number, cls in enumerate(_CLASSES)}


class Channel:
    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self._received = bytearray()
        self._unsent = bytearray()
        self._sending = threading.Lock()

    def send(self, *messages: Message) -> None:
        """On a socket that does not block, what does not fit waits for `flush`."""
        body = marshal.dumps(list(map(_encode, messages)), _VERSION)
        with self._sending:
            self._unsent += _LENGTH.pack(len(body)) + body
        self.flush()

    def flush(self) -> None:
        with self._sending:
            try:
                while self._unsent:
                    del self._unsent[: self.link.send(self._unsent)]
            except BlockingIOError:
                pass
            except OSError:
                self._unsent.clear()  # the other side is gone, which the next read shows

    @property
    def backlog(self) -> bool:
        return bool(self._unsent)

    def receive(self) -> list[Message]:
        """The messages that have arrived whole. Raises `EOFError` once the other side is gone."""
        try:
            data = self.link.recv(1 << 18, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            raise EOFError
        buffer = self._received
        buffer += data
        messages: list[Message] = []
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            messages += map(_decode, marshal.loads(buffer[_LENGTH.size : end]))
            del buffer[:end]
        return messages


def _encode(record: Any) -> list[Any]:
    """A list of the fields, and then the number of the class."""
    encoded = [_encode(field) if type(field) in _NUMBERS else field for field in record]
    encoded.append(_NUMBERS[type(record)])
    return encoded


def _decode(encoded: list[Any]) -> Any:
    cls = _CLASSES[encoded.pop()]
    return cls._make([_decode(field) if type(field) is list else field for field in encoded])
