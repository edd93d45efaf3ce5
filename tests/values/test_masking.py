"""Secrets that a job was given stay out of its trace, and masking gives none away."""

from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

import pytest
from pydantic import BaseModel

import tenure
from tenure._util.text import masked

SECRET = "k9\\x 'é\" Zq71"


class Login(BaseModel):
    password: str


@dataclass
class Account:
    logins: list[Login]


class Key(NamedTuple):
    api_key: str


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "start",
    [
        lambda job: job.start(Login(password=SECRET)),
        lambda job: job.start([{"password": SECRET}]),
        lambda job: job.start(Account([Login(password=SECRET)])),
        lambda job: job.start(Key(SECRET)),
        lambda job: job.start({"tokens": ["k9\\x", SECRET]}),
        lambda job: job.start({"secrets": {"stripe": SECRET.encode()}}),
        lambda job: job.using(meta={"token": SECRET}).start(None),
    ],
)
def test_a_secret_is_masked_however_it_came(sandbox, start, kind):
    def connect(ctx, given):
        raise PermissionError(f"refused {SECRET}, {SECRET!r} and {quote(SECRET)}")

    async def aconnect(ctx, given):
        connect(ctx, given)

    run = start(sandbox.app.job(connect if kind == "def" else aconnect))
    sandbox.work()
    assert "refused ***, '***' and ***\n" in run.diagnostics()[0].trace


@pytest.mark.parametrize("password", ["paperless", "shop2027"])
def test_a_password_that_is_a_folders_name_is_not_given_away(password):
    frame = f'  File "/usr/src/{password}/parsers.py", line 7, in parse\n    connect()\n'
    assert masked(f"{frame}OSError: {password} was refused", [password]) == (
        f"{frame}OSError: *** was refused"
    )


def test_a_password_that_is_a_word_stays_in_names_and_source():
    text = (
        '  File "a.py", line 1, in <module>\n    import paperless\n'
        "OSError: paperless.tasks cannot open src/paperless/x or paperless_db"
    )
    assert masked(text, ["paperless"]) == text
    assert masked("postgresql://ana:paperless@db", ["paperless"]) == "postgresql://ana:***@db"
    assert masked("GET /bot81Xk2/send", ["81Xk2"]) == "GET /bot***/send"


@pytest.mark.parametrize(("user", "secrets"), [("paperless", ()), ("ana", ("paperless",))])
def test_a_password_that_is_the_users_name_is_not_searched_for(user, secrets):
    app = tenure.App(f"postgresql://{user}:paperless@localhost/shop")
    assert app._runtime.database.secrets == secrets
