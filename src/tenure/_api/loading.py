"""Finding the app that `-A` names, and the jobs and arguments that someone typed."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tenure._api import hosted_worker
from tenure._api.app import App
from tenure._api.job import Job
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of
from tenure.errors import InvalidArguments, NotFound


def load_app(target: str) -> App:
    """`module`, `module:name`, `file.py` or `file.py:name`.

    Further lines name modules or files that add to the app, as `app.worker()` finds them.
    """
    first, *others = target.split("\n")
    hosted_worker.importing_app = True
    try:
        app = _find_app(first)
        for source in others:
            _import(source)
    finally:
        hosted_worker.importing_app = False
    if "gevent.monkey" in sys.modules and "psycopg.waiting" in sys.modules:
        # psycopg looks for gevent as it is imported, which a worker may have done before the app.
        importlib.reload(sys.modules["psycopg.waiting"])
    return app


def _find_app(target: str) -> App:
    source, colon, name = target.rpartition(":")
    if not colon or not name.isidentifier():
        source, name = target, ""
    module = _import(source)
    if name:
        found = [getattr(module, name, None)]
    elif isinstance(getattr(module, "app", None), App):
        found = [module.app]
    else:
        found = list({value for value in vars(module).values() if isinstance(value, App)})
    if len(found) != 1 or not isinstance(found[0], App):
        raise InvalidArguments(
            f"{source} has no tenure.App named `{name or 'app'}`. Name yours: -A {source}:NAME."
        )
    runtime_of(found[0]).find_jobs()
    return found[0]


def _import(source: str) -> ModuleType:
    return _import_file(Path(source)) if source.endswith(".py") else _import_module(source)


def _import_module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InvalidArguments(
            f"There is no module {name!r}. -A takes module:app or the path of a .py file."
        ) from None


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InvalidArguments(f"There is no file {path}.")
    if depth := _deepest_relative_import(path):
        return _import_from_package(path.resolve(), depth)
    sys.path.insert(0, str(path.resolve().parent))
    taken = sys.modules.get(path.stem)
    if taken is not None and getattr(taken, "__file__", None) == spec.origin:
        return taken
    if taken is not None:
        raise InvalidArguments(f"{path} would hide Python's module {path.stem!r}. Rename the file.")
    # Under its own name, so that a neighbour which imports it gets this app and not a second one.
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _deepest_relative_import(path: Path) -> int:
    nodes = ast.walk(ast.parse(path.read_bytes(), path))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _import_from_package(path: Path, depth: int) -> ModuleType:
    """Imports `shop/jobs.py` as `shop.jobs`, which its relative imports need."""
    root = path.parents[min(depth, len(path.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name)
    if Path(module.__file__ or "").resolve() != path:
        raise InvalidArguments(f"{path} is hidden by Python's module {name!r}. Rename its folder.")
    return module


class Parameter(NamedTuple):
    name: str
    annotation: Any
    has_default: bool
    default: Any


def find(app: App, name: str) -> Job[..., Any] | None:
    """The job with this name or alias."""
    if not runtime_of(app).uses_published_jobs:
        declaration = runtime_of(app).registry.declared.get(name)
        return None if declaration is None else app.jobs[declaration.name]
    try:
        return app.remote(declaration_of(app.remote(name)).name)
    except (NotFound, InvalidArguments):
        return None


def all_jobs(app: App) -> list[Job[..., Any]]:
    runtime = runtime_of(app)
    if not runtime.uses_published_jobs:
        return list(app.jobs.values())
    from tenure._features import remote

    return [app.remote(name) for name in runtime.database.read(remote.names)]


def parameters(job: Job[..., Any]) -> list[Parameter]:
    """The job's parameters that can be given by name."""
    arguments = declaration_of(job).arguments
    return [
        Parameter(
            name,
            arguments.type_of(name),
            (default := arguments.default_of(name)) is not each.empty,
            default,
        )
        for name, each in arguments.parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]


def arguments_from_text(job: Job[..., Any], texts: Mapping[str, str]) -> dict[str, Any]:
    """Each text stays text if its parameter accepts that, and is otherwise read as JSON."""
    return {
        name: declaration_of(job).arguments.from_text(name, text) for name, text in texts.items()
    }
