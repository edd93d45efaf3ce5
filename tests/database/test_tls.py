"""`def` jobs and async jobs are encrypted alike, whether the server offers TLS or requires it."""

import contextlib

import pytest
import sqlalchemy as sa
import trustme

import tenure
from tenure._db.dialects.mysql import _like_mysqlclient
from tests.database.test_connecting import ask, ask_as_an_async_job
from tests.support.servers import SERVERS, USER

pytestmark = pytest.mark.databases("postgres", "mysql", "mariadb")

CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"
POSTGRES_CIPHER = "SELECT coalesce(cipher, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@contextlib.contextmanager
def server_with_tls(kind, workspace, folder):
    """Yields the server. `folder` gets the authority that signed its certificate, and another."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ours.pem")
    trustme.CA().cert_pem.write_to_path(folder / "another.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    server = SERVERS[kind](workspace=workspace)
    if kind != "postgres":
        pem.write_to_path(folder / "server.pem")
        files = [f"--ssl-{part}={folder / 'server.pem'}" for part in ("cert", "key")]
        server.own_options = (*files, *["--mysqlx=OFF"] * (kind == "mysql"))
    with server:
        if kind == "postgres":
            data = server.folder / "data"
            for name in ("server.crt", "server.key"):
                pem.write_to_path(data / name)
                (data / name).chmod(0o600)
            with server.admin() as db:
                db.execute("ALTER SYSTEM SET ssl = on")
            server.restart()
        yield server


def require_tls(server):
    if server.kind == "postgres":
        rules = f"hostssl all {USER} 127.0.0.1/32 md5\nhost all postgres 127.0.0.1/32 md5\n"
        (server.folder / "data" / "pg_hba.conf").write_text(rules)
        server.restart()
    else:
        with server.admin() as db, db.cursor() as cursor:
            cursor.execute(f"ALTER USER {USER}@'127.0.0.1' REQUIRE SSL")


def ciphers(source, kind):
    query = POSTGRES_CIPHER if kind == "postgres" else CIPHER
    return [bool(asking(source, query)) for asking in (ask, ask_as_an_async_job)]


@pytest.mark.contract
def test_both_kinds_of_job_are_encrypted_alike(database_kind, database_servers, tmp_path):
    kind, ours, another = database_kind, tmp_path / "ours.pem", tmp_path / "another.pem"
    if kind == "postgres":
        off, on = "sslmode=disable", ["sslmode=prefer", "sslmode=require"]
        trusting = "sslmode=verify-full&sslrootcert={}"
    else:
        off, on = "ssl-mode=DISABLED", ["ssl-mode=PREFERRED", "ssl-mode=REQUIRED"]
        trusting = "ssl-mode=VERIFY_IDENTITY&ssl-ca={}"
    with server_with_tls(kind, database_servers.shared(kind).workspace, tmp_path) as server:
        url = server.create_database()
        assert ciphers(f"{url}?{off}", kind) == [False, False]
        # PyMySQL uses TLS that is merely offered from version 1.2 on.
        by_default = ciphers(url, kind)
        assert by_default[0] == by_default[1]
        assert ciphers(f"{url}?{on[0]}", kind) == by_default
        assert ciphers(f"{url}?{on[1]}", kind) == [True, True]

        require_tls(server)
        for options in [*(["", *on] if by_default[0] else on[1:]), trusting.format(ours)]:
            assert ciphers(f"{url}?{options}", kind) == [True, True]
        for asking in (ask, ask_as_an_async_job):
            with pytest.raises(Exception, match="certificate verify failed"):
                asking(f"{url}?{trusting.format(another)}", "SELECT 1")
        if kind != "postgres":
            with pytest.raises(Exception, match=r"certificate verify failed|needs the option"):
                ask_as_an_async_job(f"{url}?sslaccept=strict", CIPHER)
            # As Django's OPTIONS give it.
            arguments = {"ssl_ca": str(ours), "ssl_verify_cert": True}
            engine = sa.create_engine(tenure.App(url).engine.url, connect_args=arguments)
            assert ciphers(engine, kind) == [True, True]
            engine.dispose()


@pytest.mark.contract
def test_a_server_without_tls_serves_both_kinds_of_job(database):
    assert ciphers(database.url, database.kind) == [False, False]


@pytest.mark.parametrize(
    ("arguments", "verifies", "checks_name"),
    [
        ({}, False, False),
        ({"ssl": {"ca": "ca.pem"}}, True, False),
        ({"ssl": {"ca": "ca.pem"}, "ssl_mode": "REQUIRED"}, False, False),
        ({"ssl": {"ca": "ca.pem"}, "ssl_mode": "VERIFY_IDENTITY"}, True, True),
    ],
)
def test_mysqlclients_options_verify_as_much_for_async_jobs(arguments, verifies, checks_name):
    wanted = {"verify_mode": verifies, "check_hostname": checks_name}
    assert _like_mysqlclient(arguments) == arguments.get("ssl", {}) | wanted
