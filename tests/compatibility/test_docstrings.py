"""An editor shows docstrings, and not the manual, so everything public has one."""

import inspect
import re

import pytest

import tenure
import tenure.alembic
import tenure.testing
import tenure.web
from tenure._api.selection import Selection
from tenure._features.locks.lock import Lock
from tenure._model.job_options import JobOptions

MODULES = (tenure, tenure.alembic, tenure.testing, tenure.web)
PUBLIC = [Selection, Lock, *(getattr(each, name) for each in MODULES for name in each.__all__)]


def members(thing):
    yield (
        thing.__name__,
        vars(thing).get("__doc__") or (not inspect.isclass(thing) and thing.__doc__),
    )
    for base in inspect.getmro(thing) if inspect.isclass(thing) else ():
        for name, member in vars(base).items() if base.__module__.startswith("tenure") else ():
            is_code = inspect.isfunction(member) or inspect.isdatadescriptor(member)
            if is_code and not name.startswith("_") and not inspect.ismemberdescriptor(member):
                yield f"{thing.__name__}.{name}", inspect.getdoc(getattr(thing, name))


def test_every_public_function_class_and_method_has_a_docstring():
    assert sorted({name for thing in PUBLIC for name, text in members(thing) if not text}) == []


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (tenure.App, inspect.signature(tenure.App).parameters),
        (tenure.App.job, JobOptions.__annotations__),
        (tenure.Job.using, inspect.signature(tenure.Job.using).parameters.keys() - {"self"}),
        (tenure.web.create_app, inspect.signature(tenure.web.create_app).parameters),
    ],
    ids=["App", "job", "using", "create_app"],
)
def test_every_option_is_explained(function, options):
    assert [name for name in options if not re.search(rf"\b{name}\b", function.__doc__)] == []
