"""Follow the README as a new user would, at one end of the supported range.

    python .ci/readme.py newest    # the newest Python that every dependency has wheels for, and their newest
    python .ci/readme.py oldest    # the lower bounds of pyproject.toml, exactly

Run it in the development environment. The Pythons come from conda-forge, through micromamba.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from test_docs import examples  # noqa: E402

README = ROOT / "README.md"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OLDEST_MINOR = int(PROJECT["requires-python"].removeprefix(">=3."))
# Nothing is built from source, which would test the machine's compilers. Byte-compiling only takes time.
PIP = {"PIP_ONLY_BINARY": ":all:", "PIP_COMPILE": "0", "PIP_QUIET": "1"}


def run(command: list, folder: Path, programs: Path | None = None, **variables: str) -> None:
    """Run in `folder` with `programs` first on the PATH, and show the output only on failure."""
    environment = os.environ | PIP | variables
    environment.pop("PYTHONPATH", None)
    if programs:
        environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"
    subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    )


def bash(code: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", code]


def get_python(specification: str, scratch: Path) -> tuple[Path, int]:
    """The folder of a new `python3`, and its minor version."""
    prefix = Path(tempfile.mkdtemp(dir=scratch)) / "python"
    run(["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", specification, "pip"], scratch)
    minor = subprocess.check_output([prefix / "bin/python3", "-c", "import sys; print(sys.version_info[1])"])
    return prefix / "bin", int(minor)


def newest_python(clone: Path, scratch: Path) -> Path:
    """Wheels lag behind a new Python by months, so step back until there is one for every dependency."""
    programs, minor = get_python("python", scratch)
    while minor > OLDEST_MINOR:
        try:
            run(["python3", "-m", "pip", "install", "--dry-run", ".[all]"], clone, programs)
            return programs
        except subprocess.CalledProcessError as failure:
            if not (cause := re.search("No matching distribution.*|ResolutionImpossible", failure.stdout)):
                raise
            print(f"Passing over Python 3.{minor}: {cause[0]}", flush=True)
        programs, minor = get_python(f"python<3.{minor}", scratch)
    sys.exit(f"The dependencies have no wheels for any Python after 3.{OLDEST_MINOR}.")


def lower_bounds() -> list[str]:
    """A pin for each requirement of `fullfield[all]`."""
    extras = PROJECT["optional-dependencies"]
    included = re.fullmatch(r"fullfield\[(.*)\]", extras["all"][0])[1].split(",")
    pins = []
    for requirement in PROJECT["dependencies"] + [item for name in included for item in extras[name]]:
        if not (match := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)):
            sys.exit(f"Give {requirement} a lower bound in pyproject.toml.")
        pins.append(f"{match[1]}=={match[2]}")
    return pins


def follow(end: str, scratch: Path) -> None:
    start = time.perf_counter()
    clone = shutil.copytree(ROOT, scratch / "clone", ignore=shutil.ignore_patterns(".*", "work", "*-demo"))
    pins = scratch / "pins.txt"
    if end == "newest":
        programs = newest_python(clone, scratch)
        pins.touch()
    else:
        programs, _ = get_python(f"python=3.{OLDEST_MINOR}", scratch)
        pins.write_text("\n".join(lower_bounds()))

    [install] = re.findall(r"^python3 -m venv .*fullfield demo$", README.read_text("utf-8"), re.MULTILINE)
    run(bash(install), clone, programs, PIP_CONSTRAINT=str(pins))
    programs = clone / ".venv/bin"
    version = subprocess.check_output([programs / "python", "--version"], text=True).strip()
    libraries = subprocess.check_output([programs / "pip", "freeze", "--exclude", "fullfield"], text=True)
    print(f"{version} with", *libraries.split(), flush=True)

    if not (blocks := examples(README)):
        sys.exit("README.md has no examples to run.")
    for kind, code in blocks:
        run(bash(code) if kind == "sh" else ["python", "-c", code], clone / "fullfield-demo", programs)
    print(f"The README works on the {end} versions ({time.perf_counter() - start:.0f} s).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("end", choices=["newest", "oldest"])
    end = parser.parse_args().end
    if not shutil.which("micromamba"):
        sys.exit("micromamba is not on the PATH. Install it: it fetches the newest and oldest Pythons.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            follow(end, Path(scratch))
        except subprocess.CalledProcessError as failure:
            command = " ".join(map(str, failure.cmd))
            sys.exit(f"{failure.stdout}\nOn the {end} versions, this failed:\n{command}")


if __name__ == "__main__":
    main()
