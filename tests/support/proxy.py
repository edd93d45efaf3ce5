"""A TCP proxy on loopback that breaks the connections to a test server on demand."""

import itertools
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from tests.support.workspace import HOST

# How much of the previous read is searched again, for a pattern that two reads split.
_OVERLAP = 1024


@dataclass
class _Trap:
    pattern: re.Pattern[bytes]
    after: re.Pattern[bytes] | None
    then_refuse: bool
    sprung: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    tail: bytes = b""
    primed_for: _Trap | None = None
    caught_by: _Trap | None = None
    closed: bool = False


class Proxy:
    """Connect to `url` instead of the server's own, inside a `with` block.

    `rewrite` may change what the server sends. It also gets the number of the read, from 0.
    """

    def __init__(self, url: str, rewrite=lambda data, number: data) -> None:
        self._rewrite = rewrite
        parts = urlsplit(url)
        if parts.hostname != HOST or parts.port is None:
            raise ValueError(f"The proxy needs the URL of a test server, on a port of {HOST}.")
        self._target = (HOST, parts.port)
        self._listener = socket.create_server((HOST, 0), backlog=512)
        self._address = self._listener.getsockname()
        netloc = f"{parts.netloc.rpartition(':')[0]}:{self._address[1]}"
        self.url = parts._replace(netloc=netloc).geturl()
        self._changed = threading.Condition()
        self._links: set[_Link] = set()
        self._trap: _Trap | None = None
        self._stalled = self._refusing = self._closed = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        with suppress(OSError):
            socket.create_connection(self._address).close()  # Wakes the acceptor.
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        """Closes every current connection."""
        with self._changed:
            for link in list(self._links):
                self._close(link)

    def stall(self) -> None:
        """Holds back everything until `resume`: data, closes and new connections."""
        with self._changed:
            self._stalled = True

    def refuse(self) -> None:
        """Closes each new connection at once, until `resume`. Current ones go on."""
        with self._changed:
            self._refusing = True

    def resume(self) -> None:
        """Ends a stall, delivering what it held back, and a refusal."""
        with self._changed:
            self._stalled = self._refusing = False
            self._changed.notify_all()

    def drop_reply(
        self, pattern: bytes, then_refuse: bool = False, *, after: bytes | None = None
    ) -> threading.Event:
        """Forwards the next message with `pattern`, and closes instead of passing on the reply.

        Patterns match whole words, so COMMIT matches neither AUTOCOMMIT nor READ COMMITTED. With
        `after`, only a connection that has first sent that pattern counts. `then_refuse` goes on
        to `refuse` and `cut`. The returned event is set once the reply has been dropped.

        A statement that the driver has prepared is sent by name, so its text cannot match.
        """
        trap = _Trap(_words(pattern), _words(after) if after else None, then_refuse)
        with self._changed:
            self._trap = trap
        return trap.sprung

    def _accept(self) -> None:
        while not self._closed:
            with suppress(ConnectionAbortedError):
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server:
            link = _Link(client, server)
            with self._changed:
                if self._refusing or self._closed:
                    return
                self._links.add(link)
                self._wait_out_stall(link)
                if link.closed:
                    return
                try:
                    server.connect(self._target)
                    for end in (client, server):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                except OSError:
                    self._close(link)
                    return
            replies = threading.Thread(target=self._pump, args=[link, server, client], daemon=True)
            replies.start()
            self._pump(link, client, server)
            replies.join()

    def _pump(self, link: _Link, source: socket.socket, sink: socket.socket) -> None:
        reads = itertools.count()
        with suppress(OSError):
            while data := source.recv(65536):
                if source is link.server:
                    data = self._rewrite(data, next(reads))
                with self._changed:
                    self._wait_out_stall(link)
                    if link.closed:
                        return
                    if source is link.client:
                        self._inspect(link, data)
                    elif link.caught_by:
                        self._spring(link, link.caught_by)
                        return
                sink.sendall(data)
        with self._changed:
            self._wait_out_stall(link)
            self._close(link)

    def _wait_out_stall(self, link: _Link) -> None:
        self._changed.wait_for(lambda: link.closed or not self._stalled)

    def _inspect(self, link: _Link, data: bytes) -> None:
        if (trap := self._trap) is None:
            link.tail = b""
            return
        text = link.tail + data
        if trap.after and link.primed_for is not trap and (match := trap.after.search(text)):
            link.primed_for, text = trap, text[match.end() :]
        link.tail = text[-_OVERLAP:]
        if (trap.after is None or link.primed_for is trap) and trap.pattern.search(text):
            link.caught_by, self._trap = trap, None

    def _spring(self, link: _Link, trap: _Trap) -> None:
        # The client learns of the break last, so what it does next finds everything in place.
        self._refusing |= trap.then_refuse
        trap.sprung.set()
        if trap.then_refuse:
            self.cut()
        self._close(link)

    def _close(self, link: _Link) -> None:
        if link.closed:
            return
        link.closed = True
        self._links.discard(link)
        for end in (link.client, link.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._changed.notify_all()


def _words(pattern: bytes) -> re.Pattern[bytes]:
    # One letter in front proves nothing: it may be the last byte of the message's length.
    start = rb"(?<![A-Za-z_]{2})" if pattern[:1].isalnum() else b""
    end = rb"(?!\w)" if pattern[-1:].isalnum() else b""
    return re.compile(start + re.escape(pattern) + end)
