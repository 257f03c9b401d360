"""The tests and the benchmarks share code only through testbed/, which depends on neither."""

import ast

import pytest

from testbed import ROOT

# The benchmarks are scripts, and import one another without the name of their folder.
BENCHMARKS = {"benchmarks", *(path.stem for path in (ROOT / "benchmarks").iterdir())}
TESTS = {"tests", "pytest"}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "forbidden"), [("tests", BENCHMARKS), ("benchmarks", TESTS), ("testbed", BENCHMARKS | TESTS)]
)
def test_a_folder_imports_nothing_forbidden(folder, forbidden):
    imports = [(path, package) for path in (ROOT / folder).rglob("*.py") for package in imported_packages(path)]
    assert imports and not [(path, package) for path, package in imports if package in forbidden]
