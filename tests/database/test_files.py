"""Where result files and a SQLite database end up: relative paths, and an object store."""

import logging
import multiprocessing
import threading
from types import SimpleNamespace

import fsspec
import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import tenure
from tenure._features.files.storage import Files
from tests.support.site import PATIENCE

_DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@pytest.mark.databases("sqlite")
def test_a_job_that_changes_folder_uses_the_same_database_and_files(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    monkeypatch.delenv("TENURE_DATABASE_URL", raising=False)
    (site.folder / "elsewhere").mkdir()
    jobs = site.load("wandering.py")
    run = jobs.wander.start()
    site.work()
    assert jobs.app.get(run.wait(PATIENCE).result()).result() == "done"
    assert list((site.folder / "elsewhere").iterdir()) == []
    assert [file.read_text() for file in (site.folder / "results").iterdir()] == ["text"]


@pytest.fixture(scope="module")
def moto():
    """S3 on loopback with the bucket `shop`, where we have rights to the prefix `jobs` alone."""
    from moto.moto_server.werkzeug_app import create_backend_app

    s3, refused = create_backend_app("s3"), []
    s3.test_client().put("/shop")

    def guarded(environ, respond):
        request = Request(environ)
        key = request.path.lstrip("/").partition("/")[2] or request.args.get("prefix", "")
        if key.startswith("jobs/"):
            return s3(environ, respond)
        refused.append(f"{request.method} {request.path}")
        return Response(_DENIED, 403)(environ, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, guarded, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}", refused
    server.shutdown()


@pytest.fixture
def refused(moto, monkeypatch, tmp_path):
    """Points s3fs at the stand-in, and gives the requests that fell outside our rights."""
    endpoint, refused = moto
    settings = {
        "AWS_ACCESS_KEY_ID": "fake",
        "AWS_SECRET_ACCESS_KEY": "fake",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    refused.clear()
    return refused


def store(files, name):
    location = files.locate("run", name)
    file = files.write(location, holder=None)
    file.write(b"text")
    assert files.close(file, location) == 4
    return location


def test_rights_to_a_prefix_are_enough(refused):
    files = Files(None, "s3://shop/jobs", "/")
    location = store(files, "first")
    with files.open(SimpleNamespace(location=location, size=4, parts_id=None)) as file:
        assert file.read() == b"text"
    files.remove(location, None)
    assert refused == []


@pytest.mark.databases("sqlite")
def test_a_file_in_parts_needs_only_the_prefix_and_is_purged_whole(sandbox, refused):
    @sandbox.app.job(on_interrupt="resume", retries=1, keep=tenure.Keep(result=60))
    def export(ctx):
        for batch in ctx.batches("rows", [b"a", b"b", b"c"], size=1):
            with batch.file("rows") as file:
                file.write(batch.items[0])
            if ctx.attempt == 1 and batch.items == [b"b"]:
                raise OSError("This leaves a piece that no batch has committed.")
            batch.done()

    sandbox.app._runtime.files_root = "s3://shop/jobs/parts"
    with sandbox.run(export).open("rows") as file:
        assert file.read() == b"abc"
    system = fsspec.filesystem("s3")
    assert len(system.find("shop/jobs/parts/")) == 4
    sandbox.advance(61)
    sandbox.app.purge()
    system.invalidate_cache()
    assert (system.find("shop/jobs/parts/"), refused) == ([], [])


def test_a_mistyped_bucket_is_not_created(refused):
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        store(Files(None, "s3://shpo/jobs", "/"), "first")
    assert refused == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_object_store_that_was_used_before_a_fork_works_after_it(refused):
    files = Files(None, "s3://shop/jobs", "/")
    store(files, "parent")
    child = multiprocessing.get_context("fork").Process(target=store, args=(files, "child"))
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0
