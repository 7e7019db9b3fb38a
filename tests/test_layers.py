"""The parts of the source depend on each other in one direction."""

import ast
from pathlib import Path

import fullfield as ff

LAYERS = [
    "messages",
    "threads",
    "field",
    "io",
    "sensors",
    "numerics",
    "metrics",
    "basis",
    "reduced",
    "methods",
    "placement",
    "model",
    "api",
    "report",
    "service",
    "cli",
]


def test_imports_go_one_way():
    root = Path(ff.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if own in LAYERS and isinstance(node, ast.ImportFrom) and node.module.startswith("fullfield"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(map(LAYERS.index, used)) <= LAYERS.index(own), f"{path} imports {node.module}"
