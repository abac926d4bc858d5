"""A class's name finds one definition in the source. `lint-imports` checks the rest of the layout."""

import ast
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src" / "priorly"


def test_no_class_name_is_used_twice():
    places = defaultdict(list)
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(SOURCE)}:{node.lineno}")
    assert "Kalman" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
