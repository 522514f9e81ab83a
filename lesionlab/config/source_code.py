"""What can be learnt about a `_target_` from its source, without importing it."""

import ast
import hashlib
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from datamodules.errors import UserError, nearest

PROJECT = ("lesionlab", "callbacks", "lightning_modules", "datamodules")
# Rewording a message or changing how files reach the disk changes no result.
UNKEYED = ("datamodules.errors", "datamodules.atomic", "lesionlab")
LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
Definition = ast.ClassDef | ast.FunctionDef


@dataclass(frozen=True)
class Parameter:
    annotation: ast.expr | None
    required: bool


def code_digest(modules: Iterable[str]) -> str:
    """A hash of these modules and all that they import from the project or the user's files.

    Comments, docstrings and layout do not count. A file is read once in a process.
    """
    return _code_digest(frozenset(modules))


def targets(settings: object) -> Iterator[str]:
    """The module of every `_target_` in nested settings."""
    if isinstance(settings, dict):
        if "_target_" in settings:
            yield _split(settings["_target_"])[0]
        settings = list(settings.values())
    if isinstance(settings, list):
        for value in settings:
            yield from targets(value)


@cache
def parameters(target: str) -> dict[str, Parameter] | None:
    """The named arguments of a class or function; None if the source does not settle them."""
    module, name = _split(target)
    found = _definition(module, name)
    if isinstance(found, ast.ClassDef):
        own = [x for x in found.body if isinstance(x, ast.FunctionDef) and x.name == "__init__"]
        if not own:
            base = found.bases and _origin(module, ast.unparse(found.bases[0]))
            return parameters(base) if base and not found.decorator_list else None
        found = own[0]
    if found is None:
        origin = _origin(module, name)
        if origin is None and _is_keyed(module):
            names = [x.name for x in _tree(module).body if isinstance(x, Definition)]
            raise UserError(f"{module} has no '{name}'. {nearest(name, names)}")
        return parameters(origin) if origin else None
    if found.args.kwarg:
        return None
    given = found.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    return {
        argument.arg: Parameter(_unalias(module, argument.annotation), default is None)
        for argument, default in zip(given.args + given.kwonlyargs, defaults, strict=True)
        if argument.arg != "self"
    }


def _split(target: str) -> tuple[str, str]:
    module, _, name = str(target).rpartition(".")
    if not _file(module):
        raise UserError(
            f"There is no module '{module}' for _target_: {target}. Your own modules go in the "
            "current folder, in the --config-dir or on PYTHONPATH."
        )
    return module, name


@cache
def _code_digest(modules: frozenset[str]) -> str:
    found: set[str] = set()
    waiting = set(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and _is_keyed(module):
            found.add(module)
            waiting |= _imports(module)
    return hashlib.sha256("".join(map(_code, sorted(found))).encode()).hexdigest()[:16]


@cache
def _file(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    places = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [x for place in places for x in (place / "__init__.py", place.with_suffix(".py"))]
    return next(filter(Path.is_file, files), None)


def _is_keyed(module: str) -> bool:
    file = _file(module)
    if file is None or module in UNKEYED:
        return False
    installed = "site-packages" in file.parts or any(map(file.is_relative_to, LIBRARIES))
    return module.partition(".")[0] in PROJECT or not installed


@cache
def _tree(module: str) -> ast.Module:
    file = _file(module)
    try:
        return ast.parse(file.read_bytes() if file else "")
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}.") from error


@cache
def _code(module: str) -> str:
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.Module | Definition) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return ast.unparse(_tree(module))


@cache
def _imports(module: str) -> set[str]:
    names = {module.rpartition(".")[0]}
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = _absolute(module, node)
            names |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
    return names


def _absolute(module: str, node: ast.ImportFrom) -> str:
    is_package = (_file(module) or Path()).name == "__init__.py"
    package = module if is_package else module.rpartition(".")[0]
    return resolve_name("." * node.level + (node.module or ""), package)


def _definition(module: str, name: str) -> Definition | None:
    return next(
        (x for x in _tree(module).body if isinstance(x, Definition) and x.name == name), None
    )


def _origin(module: str, name: str) -> str | None:
    """The full name of something that a module defines or imports."""
    for node in _tree(module).body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name and isinstance(node, ast.ImportFrom):
                return f"{_absolute(module, node)}.{alias.name}"
    return f"{module}.{name}" if _definition(module, name) else None


def _unalias(module: str, annotation: ast.expr | None) -> ast.expr | None:
    """Follow `Name = Literal[...]`, here or in the module that it is imported from."""
    if not isinstance(annotation, ast.Name):
        return annotation
    home = (_origin(module, annotation.id) or f"{module}.").rpartition(".")[0]
    for node in _tree(home).body if _is_keyed(home) else ():
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == annotation.id:
            return node.value
    return annotation
