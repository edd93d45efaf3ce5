"""Database URLs as hosting services and other libraries write them, turned into our drivers'."""

from __future__ import annotations

import os
import re
import ssl
from typing import Any

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from tenure.errors import InvalidArguments

_BACKENDS = {
    "postgres": "postgresql",
    "postgis": "postgresql",
    "mysql2": "mysql",
    "mariadb": "mysql",
}
_FOR_OTHER_POOLS = (
    *("pgbouncer", "connection_limit", "pool_timeout", "supa", "reconnect"),
    *("statement_cache_size", "prepared_statement_cache_size"),
)
"""These tune another client's pool or cache, and say nothing about the database."""
_PATHS = (
    *("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile"),
    *("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "read_default_file", "unix_socket"),
)
_MYSQL_NAMES = {
    **dict.fromkeys(("ssl-mode", "sslmode", "sslMode", "ssl", "sslaccept"), "ssl_mode"),
    **{f"ssl-{name}": f"ssl_{name}" for name in ("ca", "capath", "cert", "key", "cipher")},
}
_MYSQL_MODES = {
    **dict.fromkeys(("disabled", "disable", "false", "0"), "DISABLED"),
    **dict.fromkeys(("preferred", "prefer"), "PREFERRED"),
    **dict.fromkeys(("required", "require", "accept_invalid_certs"), "REQUIRED"),
    "verify_ca": "VERIFY_CA",
    **dict.fromkeys(("verify_identity", "verify_full", "strict", "true", "1"), "VERIFY_IDENTITY"),
    '{"rejectunauthorized":true}': "VERIFY_IDENTITY",
}


def parse(text: str | URL, folder: str) -> URL:
    """Relative paths are taken from `folder`, so that a later `chdir` changes nothing."""
    url = _read(text)
    backend, plus, driver = url.drivername.partition("+")
    url = url.set(drivername=_BACKENDS.get(backend, backend) + plus + driver)
    url = url.difference_update_query(_FOR_OTHER_POOLS)
    if url.get_backend_name() == "postgresql":
        url = _postgres_tls(url)
    elif url.get_backend_name() == "mysql":
        url = _mysql_tls(url)
    elif url.get_backend_name() == "sqlite":
        return _sqlite_path(url, folder)
    paths = {name: path for name, path in url.query.items() if name in _PATHS}
    return url.update_query_dict(
        {
            name: os.path.join(folder, path)
            for name, path in paths.items()
            # To libpq, "system" is the system's certificates.
            if isinstance(path, str) and path not in ("", "system") and not path.startswith("~")
        }
    )


def _read(url: str | URL) -> URL:
    if isinstance(url, str):
        # libpq's form for several hosts, which SQLAlchemy reads only from the query.
        several = re.fullmatch(r"(postgres[^/]*//(?:[^/]*@)?)([^/@]+,[^/@]+)(/[^?]*)\??(.*)", url)
        if several:
            start, hosts, path, query = several.groups()
            parts = [*(f"host={host}" for host in hosts.split(",")), query]
            url = f"{start}{path}?{'&'.join(filter(None, parts))}"
    try:
        return make_url(url)
    except (ArgumentError, ValueError):
        # The text may hold a password, so it is not repeated.
        raise InvalidArguments(
            "The database URL cannot be read. It should look like "
            "postgresql://user:password@host/name, mysql://… or sqlite:///path.db."
        ) from None


def _sqlite_path(url: URL, folder: str) -> URL:
    name = url.database or ":memory:"
    prefix = "file:" if "uri" in url.query and name.startswith("file:") else ""
    path = name.removeprefix(prefix)
    return url if path == ":memory:" else url.set(database=prefix + os.path.join(folder, path))


def _postgres_tls(url: URL) -> URL:
    """asyncpg and JDBC call libpq's `sslmode` `ssl`."""
    if (given := url.query.get("ssl")) is None:
        return url
    mode = str(given).lower()
    mode = {"true": "require", "1": "require", "false": "disable", "0": "disable"}.get(mode, mode)
    return url.set(query={"sslmode": mode, **url.query}).difference_update_query(["ssl"])


def _mysql_tls(url: URL) -> URL:
    """SQLAlchemy turns on TLS for any of `ssl_ca`, `ssl_check_hostname` and their like."""
    query: dict[str, Any] = {
        _MYSQL_NAMES.get(name, name): value for name, value in url.query.items()
    }
    if (given := query.pop("ssl_mode", None)) is None:
        return url.set(query=query)
    if (mode := _MYSQL_MODES.get(str(given).lower().replace("-", "_"))) is None:
        raise InvalidArguments(
            f"The database URL's ssl-mode is {given!r}. It must be DISABLED, PREFERRED, REQUIRED, "
            "VERIFY_CA or VERIFY_IDENTITY."
        )
    if mode.startswith("VERIFY") and not {"ssl_ca", "ssl_capath"} & query.keys():
        system = ssl.get_default_verify_paths()
        if not (system.cafile or system.capath):
            raise InvalidArguments(f"ssl-mode={mode} needs the option ssl-ca in the database URL.")
        query |= {"ssl_ca": system.cafile} if system.cafile else {"ssl_capath": system.capath}
    if mode not in ("DISABLED", "PREFERRED"):
        query["ssl_check_hostname"] = str(mode == "VERIFY_IDENTITY").lower()
    if url.drivername.endswith("+mysqldb"):
        query["ssl_mode"] = mode
    elif mode == "DISABLED":
        query["ssl_disabled"] = "true"
    return url.set(query=query)
