"""The examples in the docs run, page by page, in a folder that the demo has filled."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- by hand -->\n)?```(python|sh)\n(.*?)```", re.DOTALL)
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def examples(page):
    return [(kind, code) for by_hand, kind, code in BLOCK.findall(page.read_text("utf-8")) if not by_hand]


def shell(code, folder):
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code],
        cwd=folder,
        env=os.environ | {"PATH": PATH},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    shell("fullfield demo -o .", folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "work"))
    names = {}
    for kind, code in examples(page):
        if kind == "sh":
            shell(code, ".")
        else:
            exec(compile(code, page.name, "exec"), names)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
