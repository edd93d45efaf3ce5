"""Encrypting one payload, with AES-256-GCM from `cryptography`.

A sealed value is a mark, the key's id, a random nonce, the ciphertext with its tag, and the mark
again. In a text column, the nonce and ciphertext are in base64. The column's name is authenticated
with the value. There are two marks so that one changed byte cannot make a value pass for plain.
"""

from __future__ import annotations

import binascii
import hashlib
import os
from typing import AnyStr

from tenure._db.errors import Damaged
from tenure.errors import InvalidArguments

MARK = "~tenure1~"
_MARK = MARK.encode()
HEAD_SIZE = len(MARK) + 8
"""The length of the mark and the key's id."""
_NONCE_SIZE = 12


def key_id_of(stored: str | bytes) -> str | None:
    """The id of the key that sealed a value, or `None` if the value is plain."""
    if isinstance(stored, str):
        sealed = stored.startswith(MARK) or stored.endswith(MARK)
        return stored[len(MARK) : HEAD_SIZE] if sealed else None
    sealed = _MARK in (stored[: len(MARK)], stored[-len(MARK) :])
    return bytes(stored[len(MARK) : HEAD_SIZE]).decode("latin-1") if sealed else None


def damaged(column: str) -> Damaged:
    return Damaged(
        f"A value in {column} cannot be decrypted: it has been changed, or copied from another "
        "column, or its key is no longer in use. It has been left as it is."
    )


class Key:
    def __init__(self, material: bytes) -> None:
        try:
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError:
            raise InvalidArguments(
                "Encryption needs Tenure's `crypto` extra: pip install 'tenure[crypto]'"
            ) from None
        self.id = hashlib.sha256(material).hexdigest()[:8]
        """Names the key in stored values and in messages. It is no secret."""
        self.head = MARK + self.id
        self._aead = AESGCM(material)
        self._decryption_errors = (InvalidTag, ValueError)

    def seal(self, column: str, value: AnyStr) -> AnyStr:
        nonce = os.urandom(_NONCE_SIZE)
        plain = value.encode() if isinstance(value, str) else value
        body = nonce + self._aead.encrypt(nonce, plain, column.encode())
        if isinstance(value, str):
            return f"{self.head}{binascii.b2a_base64(body, newline=False).decode()}{MARK}"
        return b"".join((self.head.encode(), body, _MARK))

    def open(self, column: str, stored: AnyStr) -> AnyStr:
        if not stored[: len(MARK)] == stored[-len(MARK) :] in (MARK, _MARK):
            raise damaged(column)
        body = stored[HEAD_SIZE : -len(MARK)]
        try:
            if isinstance(body, str):
                return self._decrypt(column, binascii.a2b_base64(body, strict_mode=True)).decode()
            return self._decrypt(column, bytes(body))
        except self._decryption_errors:
            raise damaged(column) from None

    def _decrypt(self, column: str, body: bytes) -> bytes:
        return self._aead.decrypt(body[:_NONCE_SIZE], body[_NONCE_SIZE:], column.encode())
