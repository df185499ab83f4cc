"""Imports point one way, and what should start quickly loads little."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["fusjax", "hardware", "experiments"]


def imports():
    """The project's modules that each module imports, at its top or inside a function."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*.py")
    }
    return {
        name: {
            inner if (inner := f"{node.module}.{alias.name}") in files else node.module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom) and node.module in files
            for alias in node.names
        }
        for name, path in files.items()
    }


def test_imports_point_one_way():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 100
    layer = {name: LAYERS.index(name.split(".")[0]) for name in graph}
    assert [(a, b) for a in graph for b in graph[a] if layer[b] > layer[a]] == []
    library = [name for name in graph if layer[name] == 0 and "report" not in name]
    assert [name for name in library if any("report" in other for other in graph[name])] == []


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("experiments.cli, experiments.commands.fit, experiments.commands.image", ["numpy"]),
        ("fusjax.io.references, fusjax.report.compare", ["jax", "matplotlib"]),
        ("fusjax.acoustics, fusjax.bos, fusjax.dcs", ["flax", "hydra", "matplotlib", "xarray"]),
    ],
)
def test_imports_stay_light(module, absent):
    script = f"import sys, {module}; assert not set({absent}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
