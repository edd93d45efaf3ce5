"""A real server on loopback, and its callers."""

import contextlib
import json
import socket
import threading

import httpx
import uvicorn
from fastapi import FastAPI

from tenure._web.auth import tokens
from tenure.web import Principal, create_app
from tests.support.site import until

PREFIX = "/ops/jobs"


@contextlib.contextmanager
def serving(asgi):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(asgi, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    until(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def by_cookie(request):
    """A host's own sign-in, in which `olga` and `omar` are operators."""
    name = request.cookies.get("user")
    return Principal(name, operator=name in ("olga", "omar")) if name else None


class Served:
    """An app mounted under a prefix. `ana` and `bob` are users, and `olga` is an operator."""

    def __init__(self, stack, app, **options):
        self._stack = stack
        self.hosted = options.get("authenticate") is by_cookie
        self.asgi = create_app(app, **options)
        host = FastAPI()
        host.mount(PREFIX, self.asgi)
        self.origin = stack.enter_context(serving(host))
        self.url = self.origin + PREFIX
        names = ("ana", "bob", "olga")
        self.tokens = {n: tokens.create(app, n, operator=n == "olga") for n in names}
        self.nobody = self.client()
        self.ana, self.bob, self.olga = (
            self.client(Authorization=f"Bearer {self.tokens[name]}") for name in names
        )

    def client(self, **headers):
        # Plain HTTP has no use for the certificates, which are slow to load.
        options = {"timeout": 60, "verify": False, "trust_env": False}
        return self._stack.enter_context(
            httpx.Client(base_url=self.url, headers=headers, **options)
        )


def submit(client, path, **fields):
    """Posts a panel form as one of the panel's own pages would."""
    if "tenure_form" not in client.cookies:
        client.get("/sign-in")
    return client.post(path, data={"form_key": client.cookies["tenure_form"], **fields})


def runs_in(response):
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
