"""Imports point one way, as docs/architecture.md lists the packages."""

import ast
import re
from pathlib import Path

import pytest

import foreframe

PACKAGE = Path(foreframe.__file__).parent
# Each may import those of later rows.
LAYERS = [["cli"], ["jobs"], ["training"], ["reports"], ["evaluation"], ["inference"], ["runs"], ["config"]]
LAYERS += [["models", "data"], ["utils"]]
API = {"api", "control", "environment"}


def imports(package):
    """The file and the full name of everything that a package imports, by a statement or through a string."""
    for path in (PACKAGE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, name.name) for name in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{name.name}") for name in node.names)
            elif isinstance(node, ast.Constant) and re.fullmatch(r"foreframe\.(?!json)[\w.:]+", str(node.value)):
                yield path, node.value


@pytest.mark.parametrize(("row", "package"), [(row, name) for row, names in enumerate(LAYERS) for name in names])
def test_imports_point_one_way(row, package):
    allowed = {package}.union(*LAYERS[row + 1 :], API | set(foreframe.__all__) if package == "cli" else ())

    names = [name.split(".") for _, name in imports(package)]

    assert {name[1] for name in names if name[0] == "foreframe" and name[1:]} <= allowed
    assert not {name[0] for name in names} & {"main", "absl", "benchmarks"}.union(*LAYERS)


def test_the_command_line_does_no_work_of_its_own():
    reached = {name.split(".")[1] for _, name in imports("cli") if name.startswith("foreframe.")}

    assert not reached & {"inference", "evaluation", "models"}


def test_only_the_backends_import_tensorflow_or_jax():
    found = {
        str(path.relative_to(PACKAGE))
        for names in LAYERS
        for package in names
        for path, name in imports(package)
        if name.split(".")[0] in ("tensorflow", "jax") and "backends" not in path.parts
    }

    # These read TensorFlow's own files, or offer a tf.data.Dataset.
    assert found == {"utils/quiet.py", "data/reader.py", "data/robots/tf_agents.py"}
