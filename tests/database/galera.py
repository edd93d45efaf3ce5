"""A Galera cluster of three MariaDB nodes. Not in the default run: make test-galera"""

import contextlib
import shutil
from pathlib import Path

import pymysql
import pytest
import sqlalchemy as sa

import tenure
from tenure._db.connection import StoreConnection
from tenure._features.monitoring import doctor
from tenure._runs import fence
from tests.support.servers import MariaDB
from tests.support.site import PATIENCE, Site, until
from tests.support.workspace import HOST

PROVIDER = "/usr/lib/galera/libgalera_smm.so"


class Node(MariaDB):
    drop_root = True  # as rsync does, which greets each node that joins

    def __init__(self):
        super().__init__()
        ports = (self.workspace.reserve_port() for _ in range(3))
        self.group_port, self.catch_up_port, self.transfer_port = ports
        self.peers = None
        """`None` before it joins, and empty for the node that founds the cluster."""

    def _command(self):
        if self.peers is None:
            return super()._command()
        options = (
            f"gmcast.listen_addr=tcp://{HOST}:{self.group_port};gcache.size=16M;"
            f"ist.recv_addr={HOST}:{self.catch_up_port};evs.suspect_timeout=PT15S"
        )
        return [
            *(part for part in super()._command() if "--init-file" not in str(part)),
            *("--wsrep-on=ON", f"--wsrep-provider={PROVIDER}", "--binlog-format=ROW"),
            f"--wsrep-provider-options={options}",
            f"--wsrep-node-address={HOST}:{self.group_port}",
            f"--wsrep-sst-receive-address={HOST}:{self.transfer_port}",
            f"--wsrep-cluster-address=gcomm://{self.peers}",
            "--innodb-autoinc-lock-mode=2",
        ]

    def sql(self, *statements):
        with self.admin() as db, db.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def synced(self):
        with contextlib.suppress(pymysql.OperationalError):
            return self.sql("SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"

    def catch_up(self):
        self.sql("SET wsrep_sync_wait = 1", "SELECT COUNT(*) FROM mysql.db")


@pytest.fixture(scope="module")
def nodes():
    first, *others = all_nodes = [Node() for _ in range(3)]
    first.start()
    first.peers = ""
    first.restart()
    first.stop()
    # Copies of a node that has been in the cluster can join it with no transfer of state.
    for node in others:
        shutil.copytree(first.folder, node.folder)
        node.peers = f"{HOST}:{first.group_port}"
    for node in all_nodes:
        node.start()
        until(node.synced)
    yield all_nodes
    for node in all_nodes:
        node.close()


@pytest.fixture
def urls(nodes):
    """One migrated database, by way of each node."""
    url = sa.make_url(nodes[0].create_database())
    with contextlib.closing(tenure.App(url)) as app:
        app.migrate()
    for node in nodes:
        node.catch_up()
    return [url.set(port=node.port).render_as_string(hide_password=False) for node in nodes]


@pytest.fixture
def site(urls, tmp_path):
    with contextlib.closing(Site(urls[0], tmp_path, Path(__file__).with_name("apps"))) as made:
        yield made


def test_a_stale_holder_on_a_lagging_node_cannot_commit(site, nodes, urls):
    jobs = site.load("settings.py", flavour="sync")
    run, use = jobs.plain.start(), f"USE {sa.make_url(urls[0]).database}"
    site.sql("UPDATE tenure_runs SET status = 'running', attempt = 1")
    site.sql("CREATE TABLE written (n INTEGER PRIMARY KEY)")
    site.sql("CREATE TABLE ballast (n INTEGER PRIMARY KEY, text CHAR(32))")
    rows = "INSERT INTO ballast SELECT seq, MD5(seq) FROM seq_1_to_500000"
    nodes[0].sql(use, "SET wsrep_on = OFF", rows)
    nodes[1].catch_up()
    with jobs.app.engine.connect() as holder:
        holder.exec_driver_sql("INSERT INTO written VALUES (1)")
        # Only the holder's node has the ballast, so it alone falls behind, and misses the takeover.
        slow = "ALTER TABLE ballast ADD INDEX (text), ALGORITHM=COPY"
        nodes[1].sql(use, slow, "UPDATE tenure_runs SET attempt = 2")
        db = StoreConnection(holder, jobs.app._runtime.database.dialect)
        assert fence.check(db, (run.id, 1))
        with pytest.raises(sa.exc.OperationalError, match="Deadlock"):
            holder.commit()
    nodes[0].catch_up()
    assert site.sql("SELECT n FROM written") == []


def test_workers_on_one_node_work_with_no_complaint(site):
    jobs = site.load("settings.py", flavour="async")
    workers = [site.worker().ready() for _ in range(2)]
    runs = [jobs.change.start("DO 1") for _ in range(10)]
    assert [run.wait(PATIENCE).result() for run in runs] == [{"rows": 2}] * 10
    assert doctor.examine(jobs.app) == []
    assert not any("Galera" in worker.log for worker in workers)


def test_workers_on_different_nodes_and_doctor_say_so(site, urls):
    workers = []
    for url in urls[:2]:
        site.load("settings.py", flavour="sync", url=url)
        workers.append(site.worker().ready())
    until(lambda: all("different nodes of the Galera" in worker.log for worker in workers))
    assert [finding.kind for finding in doctor.examine(site.app)] == ["galera"]


def test_a_caller_may_use_another_node(site, urls):
    jobs = site.load("settings.py", flavour="sync")
    with contextlib.closing(tenure.App(urls[2])) as other, other.engine.begin() as db:
        run = jobs.plain.using(connection=db).start()
    until(lambda: [found.id for found in jobs.app.runs()] == [run.id])
