import base64
import hashlib

import sqlalchemy as sa

from tenure._db import schema
from tenure._features.privacy import rekeying

OLD, NEW, WRONG = (base64.urlsafe_b64encode(bytes([n]) * 32).decode() for n in (1, 2, 251))
MARKER = "ana-lives-at-12-elm-road"


def id_of(key):
    return hashlib.sha256(base64.urlsafe_b64decode(key)).hexdigest()[:8]


def rekey(app):
    return rekeying.rekey(app._runtime)


def places_with(text, app, folder):
    """Each column and file in which someone with a dump would find the text."""
    found = set()
    with app.engine.connect() as db:
        for table in schema.metadata.tables.values():
            for row in db.execute(sa.select(table)).mappings():
                found |= {f"{table.name}.{name}" for name in row if text in str(row[name])}
    for path in (folder / "files").rglob("*"):
        if text in path.name or (path.is_file() and text.encode() in path.read_bytes()):
            found.add(path.name)
    return found
