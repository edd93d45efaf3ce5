"""A shop's jobs. Try one: tenure -A app.py run import_products path=products.csv"""

from typing import Any

import catalogue
import products
import staging

import tenure

app = tenure.App()


@app.job(key="import:{path}", concurrency=1, on_interrupt="resume", retries=2)
def import_products(
    ctx: tenure.Context,
    path: str,
    encoding: str = "utf-8-sig",
    columns: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Imports all of a CSV file, or none of it. After a crash, it goes on from the last batch."""
    name = staging_name(ctx)
    try:
        with ctx.stage("check"):
            survey = ctx.step("check", lambda: catalogue.survey(path, encoding, columns, ctx.check))
        rows = catalogue.read_products(path, encoding, survey.columns)
        for batch in ctx.batches("import", rows, total=survey.rows):
            with batch.transaction() as db:  # The rows and the position in the file, or neither.
                staging.add(db, name, batch.items)
    except catalogue.Unreadable as error:
        raise tenure.Failure(str(error)) from None
    repeats = ctx.step("repeats", lambda: read(staging.repeats, name))
    # A loop of one batch, so that the counts commit with the products.
    for batch in ctx.batches("publish", [name]):
        with batch.transaction() as db:
            if staging.count(db, name) != survey.rows:
                raise tenure.Failure("The file changed, or its import is too old. Import it again.")
            created, updated = staging.publish(db, name, list(survey.columns))
            repeated = survey.rows - created - updated
            batch.count(created=created, updated=updated, repeated=repeated, skipped=survey.skipped)
        break  # Going round again is a safe point, and it is now too late for a cancel.
    notes = {
        "columns": survey.columns,
        "unused_columns": survey.unused_columns,
        "no_column": [field for field in catalogue.FIELDS if field not in survey.columns],
        "skipped_lines": survey.skipped_lines,
        "repeated_lines": repeats,
    }
    return ctx.counts | {note: found for note, found in notes.items() if found}


@app.job(on_interrupt="resume", retries=2)
def export_products(ctx: tenure.Context) -> dict[str, int]:
    """Writes the products, as they were when it began, to the run's file, products.csv."""

    def page(after: str | None, size: int) -> list[tuple]:
        return read(staging.page, name, after or "", size)

    name = staging_name(ctx)
    # The batches read a copy, since an import may be published between two of them.
    total = ctx.once("copy", lambda db: staging.copy_products(db, name))
    for batch in ctx.batches("export", page, cursor=lambda row: row[0], total=total):
        with batch.file("products.csv") as file:
            file.write(catalogue.to_csv(batch.items, header=file.tell() == 0))
        batch.count(exported=len(batch.items))
        batch.done()
    if ctx.counts.get("exported", 0) != total:
        raise tenure.Failure("This export is too old to resume. Start a new one.")
    if total == 0:  # A loop with no items makes no file.
        with ctx.file("products.csv") as file:
            file.write(catalogue.to_csv([], header=True))
    ctx.once("clear", lambda db: staging.clear(db, name))
    return {"exported": total}


@app.on_purge
def clear_staged_rows(run: tenure.Run) -> None:
    """A run that failed or was cancelled keeps its rows for as long as it can be resumed."""
    products.create_table(app.engine, staging.table)
    with app.engine.begin() as db:
        staging.clear(db, run.id)


def staging_name(ctx: tenure.Context) -> str:
    """Creates the tables, and returns the name under which this run stages its rows."""
    for table in (products.table, staging.table):
        products.create_table(app.engine, table)
    # A step, since a resumed rerun has another id, and must find what the first run staged.
    return ctx.step("name", lambda: ctx.run_id)


def read(query, *arguments):
    with app.engine.connect() as db:
        return query(db, *arguments)
