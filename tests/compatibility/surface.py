"""The public surface, a line for each name, parameter, flag and route.

After adding to it: python -m tests.compatibility.surface > tests/compatibility/surface.txt
"""

import dataclasses
import enum
import importlib.util
import inspect

import typer.main

import tenure
import tenure.alembic
import tenure.errors
import tenure.testing
import tenure.web
from tenure._cli import _build
from tenure._model.job_options import JobOptions

HAS_PYDANTIC_AI = importlib.util.find_spec("pydantic_ai") is not None


def parameters(name, function):
    yield name
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self":
            continue
        place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {index}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}({each.name}{default}), {each.kind.description}{place}"


def members(name, kind):
    bases = [base.__name__ for base in kind.__mro__[1:] if issubclass(base, BaseException)]
    yield from (f"{name} is a {base}" for base in bases)
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    made_by_users = ("App", "Keep", "Later", "Principal", "Sandbox")
    if kind.__name__ in made_by_users:
        yield from parameters(name, kind)
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("tenure")]
    for member, value in {k: v for base in ours for k, v in vars(base).items()}.items():
        if member.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield from parameters(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def python():
    agents = [importlib.import_module("tenure.pydantic_ai")] if HAS_PYDANTIC_AI else []
    for module in (tenure, tenure.alembic, tenure.testing, tenure.web, *agents):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            yield from members(name, value) if inspect.isclass(value) else parameters(name, value)
    yield from (f"tenure.App.job({option})" for option in JobOptions.__annotations__)


def commands(name, command):
    yield name
    for index, parameter in enumerate(command.params):
        if parameter.param_type_name == "argument":
            yield f"{name} <{parameter.name}> at {index}"
        else:
            yield from (f"{name} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)


def routes():
    for path, methods in tenure.web.create_app(tenure.App()).openapi()["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}"
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield f"{method.upper()} {path}, {each['in']} {each['name']}"


def surface():
    return sorted({*python(), *commands("$ tenure", typer.main.get_command(_build())), *routes()})


if __name__ == "__main__":
    print("\n".join(surface()))
