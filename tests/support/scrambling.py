"""A stand-in for encryption. `--scramble` turns it on for all that runs in pytest's own process."""

import base64
import hashlib

import pytest

from tenure._db.dialects.base import Dialect

_FLIPPED = bytes(range(255, -1, -1))


class NotSealedForThisColumn(Exception):
    pass


class Scrambler:
    """Is stricter than encryption can be: it also refuses a value that was stored unsealed."""

    def seal(self, column, value, db=None):
        if isinstance(value, str):
            return base64.b64encode(self.seal(column, value.encode())).decode()
        return f"{column}:".encode() + value.translate(_FLIPPED)

    def open(self, column, stored):
        if isinstance(stored, str):
            try:
                stored = base64.b64decode(stored, validate=True)
            except ValueError:
                raise NotSealedForThisColumn(column) from None
            return self.open(column, stored).decode()
        sealed_for, _, value = bytes(stored).partition(b":")
        if sealed_for != column.encode():
            raise NotSealedForThisColumn(column)
        return value.translate(_FLIPPED)

    def digest(self, digest):
        return hashlib.blake2b(digest.encode(), key=b"secret", digest_size=16).hexdigest()


def pytest_addoption(parser):
    parser.addoption("--scramble", action="store_true", help="Store every payload scrambled.")


def pytest_configure(config):
    if config.getoption("--scramble"):
        Dialect.cipher = Scrambler()


@pytest.fixture
def scrambled(monkeypatch):
    monkeypatch.setattr(Dialect, "cipher", Scrambler())
