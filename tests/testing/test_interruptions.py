"""The interruption check passes a sound job, and names the cut that breaks an unsound one."""

import pytest
import sqlalchemy as sa

INSERT = sa.text("INSERT INTO seen VALUES (:n)")


class Shop:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.app = sandbox.app
        self.mails = []
        self.sql("CREATE TABLE seen (n INTEGER)")

    def sql(self, text):
        with self.app.engine.begin() as db:
            result = db.execute(sa.text(text))
            return list(result.scalars()) if result.returns_rows else None

    def send(self, key=None):
        self.mails.append(key)
        return "receipt"

    def reset(self):
        self.mails.clear()
        if self.app.engine.name != "sqlite":
            self.sql("DELETE FROM seen")

    def check(self, run):
        assert self.sql("SELECT n FROM seen ORDER BY n") == [0, 1, 2, 3], "rows"
        assert len(self.mails) == 1, "mails"
        assert run.result() == [4, "receipt"], "result"

    def prove(self, function, **arguments):
        job = self.app.job(key="one")(function)
        return self.sandbox.assert_interruptible(job, arguments, check=self.check, reset=self.reset)


@pytest.fixture
def shop(tenure_sandbox, migrated_database):
    return Shop(tenure_sandbox(database=migrated_database.url))


def importer(shop):
    def load(ctx, fault: str = ""):
        local = 0
        for batch in ctx.batches("import", range(4), size=2):
            rows = [{"n": n} for n in batch.items]
            if fault == "write":
                with shop.app.engine.begin() as db:
                    db.execute(INSERT, rows)
            with batch.transaction() as db:
                if fault != "write":
                    db.execute(INSERT, rows)
                batch.count(rows=len(rows))
            local += len(rows)
        receipt = shop.send() if fault == "call" else ctx.effect("mail", shop.send)
        return [local if fault == "count" else ctx.counts["rows"], receipt]

    return load


def test_a_sound_job_passes_every_cut(shop):
    assert shop.prove(importer(shop)) == [
        "before the commit of the batch of 'import' that ends at item 2",
        "after the commit of the batch of 'import' that ends at item 2",
        "before the commit of the batch of 'import' that ends at item 4",
        "after the commit of the batch of 'import' that ends at item 4",
        "before the call of effect 'mail'",
        "after the call of effect 'mail', before its record",
        "after the record of effect 'mail'",
        "after the job has ended, before the record of that",
    ]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("write", "Cut 1 of 8, before the commit of the batch .* item 2: the check failed. rows"),
        ("call", "Cut 5 of 5, after the job has ended.*: the check failed. mails"),
        ("count", "Cut 2 of 8, after the commit of the batch .* item 2: the check failed. result"),
    ],
)
def test_a_planted_fault_is_named(shop, fault, said):
    with pytest.raises(AssertionError, match=said):
        shop.prove(importer(shop), fault=fault)


def test_an_async_job_is_cut_too(shop):
    async def load(ctx):
        async for batch in ctx.batches("import", range(4), size=2):
            async with batch.transaction() as db:
                await db.execute(INSERT, [{"n": n} for n in batch.items])
                batch.count(rows=len(batch.items))
        return [ctx.counts["rows"], await ctx.effect("mail", shop.send)]

    assert len(shop.prove(load)) == 8


@pytest.mark.databases("sqlite")
def test_a_cut_runs_no_cleanup_and_a_failing_job_is_no_proof(shop):
    cleaned = []

    @shop.app.job
    def tidy(ctx, fail: bool = False):
        ctx.defer(lambda: cleaned.append(ctx.attempt))
        ctx.step("divide", lambda: 1 / (not fail))

    shop.sandbox.assert_interruptible(tidy, check=lambda run: None)
    assert cleaned == [1, 2, 2, 1, 2]  # uncut, around the step, and after the job's end
    with pytest.raises(AssertionError, match=r"(?s)Without any cut: the run is failed.*ZeroDiv"):
        shop.sandbox.assert_interruptible(tidy, {"fail": True}, check=lambda run: None)
