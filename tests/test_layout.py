"""The source tree stays as the architecture page describes it."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import slatecast

PACKAGE = Path(slatecast.__file__).parent
FILES = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}


def test_the_architecture_page_names_each_file_once():
    page = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
    rows = re.findall(r"(?m)^- `(?:\./|(\S+/))`:(.*)", page)
    named = Counter(
        folder + name for folder, row in rows for name in re.findall(r"`(\w+\.py)`", row)
    )
    files = Counter(name for name in FILES if not name.endswith("__init__.py"))
    assert (sorted(files - named), sorted(named - files)) == ([], []), "(missing, extra)"


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for name, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_no_import_runs_in_a_circle():
    """import-linter compares siblings, and so misses a circle through a package's own file."""
    graph = grimp.build_graph("slatecast", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(FILES)
