"""Each misuse fails its run at once, says why, and commits nothing."""

SOURCE = """
    # Shared, so that one process sees both attempts of `old_context`.
    job = app.job(retries=2, backoff=0, isolate=False)
    KEPT = []

    def write(db):
        db.execute(sa.text("INSERT INTO seen VALUES (1)"))

    def inside(name, action):
        def work(ctx):
            with ctx.transaction() as db:
                write(db)
                action(ctx, db)
        app.job(name=name, retries=2, backoff=0)(work)

    inside("commit", lambda ctx, db: db.commit())
    inside("commit_in_sql", lambda ctx, db: db.execute(sa.text("COMMIT")))
    inside("rollback", lambda ctx, db: db.rollback())
    inside("step_inside", lambda ctx, db: ctx.step("a", int))
    inside("once_inside", lambda ctx, db: ctx.once("a", write))
    inside("effect_inside", lambda ctx, db: ctx.effect("a", signal_test))
    inside("nested", lambda ctx, db: ctx.transaction().__enter__())
    if app.engine.dialect.name in ("mysql", "mariadb"):
        inside("ddl", lambda ctx, db: db.execute(sa.text("CREATE TABLE more (n INTEGER)")))

    @job
    def name_twice(ctx):
        ctx.step("a", int)
        ctx.once("a", write)

    @job
    def name_in_two_batches(ctx):
        for batch in ctx.batches("all", range(2), size=1):
            ctx.step("a", int)
            batch.done()

    @job
    def batch_left_open(ctx):
        for batch in ctx.batches("all", range(2)):
            pass

    @job
    def batch_ended_twice(ctx):
        for batch in ctx.batches("all", range(2)):
            batch.done()
            with batch.transaction() as db:
                write(db)

    @job
    def cursor_stands_still(ctx):
        for batch in ctx.batches("all", lambda after, size: [1], cursor=lambda n: n):
            batch.done()

    @job
    def unstorable_record(ctx):
        ctx.once("a", lambda db: (write(db), object()))

    @job
    def old_context(ctx):
        KEPT.append(ctx)
        if len(KEPT) == 1:
            raise tenure.Later(0)
        with KEPT[0].transaction() as db:
            write(db)
"""

SAYS = {
    "commit": "commit",
    "commit_in_sql": "commit",
    "rollback": "roll",
    "step_inside": "inside a transaction",
    "once_inside": "inside a transaction",
    "effect_inside": "inside a transaction",
    "nested": "nested",
    "ddl": "app.engine",
    "name_twice": "already used the name",
    "name_in_two_batches": "already used the name",
    "batch_left_open": "not committed",
    "batch_ended_twice": "has ended",
    "cursor_stands_still": "did not move",
    "unstorable_record": "result of 'a'",
    "old_context": "is over",
}


def test_misuse_is_refused(site):
    jobs = site.load(SOURCE)
    site.sql("CREATE TABLE seen (n INTEGER)")
    runs = {name: job.start() for name, job in jobs.app.jobs.items()}
    site.work("--concurrency", 1)

    for name, run in runs.items():
        run = run.refresh()
        assert (name, run.status, run.reason) == (name, "failed", "misuse"), run.diagnostics()
        assert SAYS[name] in run.message.lower(), name
        assert run.attempt == (2 if name == "old_context" else 1), name
    assert site.sql("SELECT n FROM seen") == []
