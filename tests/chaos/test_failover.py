from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import tenure
from tests.support.servers import Postgres
from tests.support.site import Site, until
from tests.support.workspace import HOST


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self.folder.mkdir(0o700)
        source = f"host={HOST} port={primary.port} user=postgres"
        source += f" password={self.workspace.admin_password}"
        backup = [self.program.with_name("pg_basebackup"), "-d", source, "-D", "data"]
        self._run([*backup, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"], self.folder)


def value(server, sql):
    with server.admin() as db:
        return db.execute(sql).fetchone()


@pytest.mark.slow
@pytest.mark.databases("postgres")
def test_a_promoted_synchronous_standby_loses_no_run_and_doubles_no_row(database_kind, tmp_path):
    with Postgres() as primary, Standby(primary) as standby:
        with primary.admin() as db:
            db.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            db.execute("SELECT pg_reload_conf()")
        until(lambda: value(primary, "SELECT sync_state FROM pg_stat_replication") == ("sync",))
        parts = urlsplit(primary.create_database())
        # The standby is named first, so that reaching the primary at all takes the right choice.
        hosts = f"{HOST}:{standby.port},{HOST}:{primary.port}"
        url = f"postgresql://{parts.username}:{parts.password}@{hosts}{parts.path}"
        with closing(Site(url, tmp_path, Path(__file__).with_name("apps"))) as site:
            jobs = site.load("failover.py")
            site.sql("CREATE TABLE seen (n INTEGER)")
            workers = [site.worker().ready(), site.worker().ready()]
            run = jobs.load.start()
            site.wait_for("half way")
            accepted = [jobs.ping.start() for _ in range(30)]

            primary.kill()
            with pytest.raises(tenure.NotAccepted):
                jobs.ping.start()
            assert value(standby, "SELECT pg_promote()") == (True,)
            site.release("promoted")
            accepted.append(jobs.ping.start())

            run = run.wait(90)
            assert (run.status, run.attempt) == ("completed", 2)
            assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(2000)]
            assert {ping.wait(60).status for ping in accepted} == {"completed"}
            assert len(site.app.runs(job="ping")) == len(accepted)
            assert all(worker.alive for worker in workers)
