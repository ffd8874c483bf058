"""Checks the package's structure: python .ci/layers.py [SRC]

Imports and cimports point down the layers, none goes round in a circle, and only _api/ uses the
private attributes of Scheduler and Client.
"""

import ast
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# From the top down. Folders on one line do not import each other.
LAYERS = """
    __main__ django
    _cli _integrations sentry
    web
    export
    testing
    _api
    _folder
    _runtime
    _store _redis
    _engine _jobs
    _schedule
    _model
"""
HANDLES = {"Scheduler", "Client", "AsyncClient"}
IMPORT = re.compile(
    r"^ *(?:from (wheelcron[\w.]*) c?import (\([^)]*\)|.*)|c?import (wheelcron[\w.]*))",
    re.MULTILINE,
)
ONLY_FOR_TYPES = re.compile(r"^if TYPE_CHECKING:\n(?:(?: .*)?\n)*", re.MULTILINE)


def sources(src: Path) -> Iterator[tuple[str, Path]]:
    yield "wheelcron._engine.wheel", src / "_wheel.pyx"
    for path in sorted((src / "wheelcron").rglob("*")):
        if path.suffix in (".py", ".pyx", ".pxd"):
            name = ".".join(path.relative_to(src).with_suffix("").parts)
            yield name.removesuffix(".__init__"), path


def imports(src: Path) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {module: set() for module, _ in sources(src)}
    for module, path in sources(src):
        for origin, names, whole in IMPORT.findall(ONLY_FOR_TYPES.sub("", path.read_text())):
            named = {f"{origin}.{name}" for name in re.findall(r"(?:^|[(,])\s*(\w+)", names)}
            used = {name if name in graph else origin for name in named} or {origin or whole}
            graph[module] |= used - {module}
    return graph


def import_faults(graph: dict[str, set[str]]) -> Iterator[str]:
    depth = {name: at for at, line in enumerate(LAYERS.splitlines()) for name in line.split()}
    for module, used in graph.items():
        if module == "wheelcron":  # it names everything, and loads each name on first use
            continue
        here = module.split(".")[1]
        if here not in depth:
            yield f"{module} is in no layer: add {here} to LAYERS"
            continue
        for other in sorted(used):
            there = other.removeprefix("wheelcron.").split(".")[0]
            if here != there and depth.get(there, 0) <= depth[here]:
                yield f"{module} must not import {other}"
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield "a circle: " + " -> ".join(reversed(error.args[1]))


def classes(tree: ast.AST) -> list[ast.ClassDef]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def bases(definition: ast.ClassDef) -> set[str]:
    return {ast.unparse(base).rpartition(".")[2] for base in definition.bases}


def attributes(tree: ast.AST, *, of_self: bool) -> Iterator[ast.Attribute]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and of_self == (getattr(node.value, "id", "") == "self"):
            yield node


def handles_and_privates(api: list[ast.AST]) -> tuple[set[str], set[str]]:
    """The handles with their base classes, and the private names that those define."""
    defined = {definition.name: definition for tree in api for definition in classes(tree)}
    family, names = sorted(HANDLES & defined.keys()), set()
    for name in family:
        family += bases(defined[name]) & defined.keys()
        names |= {node.attr for node in attributes(defined[name], of_self=True)}
        names |= {getattr(member, "name", "") for member in defined[name].body}
    return set(family), {name for name in names if re.match("_[a-z]", name)}


def private_faults(src: Path) -> Iterator[str]:
    """It goes by name, since it knows no types. A class's own attributes may have any name."""
    trees = {path: ast.parse(path.read_text()) for path in sorted(src.rglob("*.py"))}
    outside = {
        path: tree for path, tree in trees.items() if "_api" not in path.relative_to(src).parts
    }
    family, privates = handles_and_privates([trees[path] for path in trees.keys() - outside.keys()])
    for path, tree in outside.items():
        used = [*attributes(tree, of_self=False)]
        for definition in classes(tree):
            if bases(definition) & family:
                used += attributes(definition, of_self=True)
        for node in used:
            if node.attr in privates:
                yield f"{path.relative_to(src)}:{node.lineno}: {node.attr} is private to _api"


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "src"
    sys.exit("\n".join([*import_faults(imports(root)), *private_faults(root)]) or None)
