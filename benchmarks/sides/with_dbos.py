"""DBOS, with its workflow called in this process. Transactions are READ COMMITTED, as Tenure's."""

import os
from collections.abc import Callable

import sqlalchemy as sa
from dbos import DBOS, SQLAlchemyDatasource

from benchmarks import timing
from benchmarks.marks import marks

URL = os.environ["BENCH_URL"]
DBOS(config={"name": "bench", "system_database_url": URL, "log_level": "ERROR"})
source = SQLAlchemyDatasource.create(URL)
_INSERT = sa.text("INSERT INTO written (number) VALUES (:number)")


@DBOS.step()
def note(number: int) -> None:
    marks.note(number)


@source.transaction(isolation_level="READ COMMITTED")
def write(number: int) -> None:
    marks.note(number)
    source.sql_session().execute(_INSERT, {"number": number})


def _steps(size: int, each: Callable[[int], None]) -> float:
    @DBOS.workflow()
    def workflow() -> None:
        for number in range(size):
            each(number)
        marks.note(size)

    DBOS.launch()
    try:
        return timing.steps(size, workflow)
    finally:
        DBOS.destroy()


def step(size: int) -> float:
    return _steps(size, note)


def once(size: int) -> float:
    with source.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE written (number integer)")
    seconds = _steps(size, write)
    with source.engine.connect() as db:
        if (found := db.scalar(sa.text("SELECT count(*) FROM written"))) != size:
            raise RuntimeError(f"Expected {size} rows, and found {found}.")
    return seconds
