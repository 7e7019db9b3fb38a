"""The case file. VTK crashes on a file that is cut short, or invents its values, so each is checked first."""

import glob
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io.failures import reading
from fullfield.io.fields import vtkread
from fullfield.io.fields.ensight import walks
from fullfield.io.fields.ensight.records import CUT, Records, encoding_of, whole_steps
from fullfield.io.fields.hints import Hints
from fullfield.messages import FullfieldError

_COMPONENTS = {"scalar": 1, "vector": 3, "tensor symm": 6, "tensor asym": 9}
_VARIABLE = re.compile(
    rf"^\s*(complex )?({'|'.join(_COMPONENTS)}) per (node|element|measured node):(.*)", re.MULTILINE
)


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    path = paths[0].absolute()
    text = re.sub(r"(?m)^\s*#.*", "", path.read_text("latin-1"))
    _check_entries(text)
    _check_files(path, text, _step_counts(text))
    with vtkread.guarded():
        steps = vtkread.time_steps(pv.EnSightReader(path).reader)
    times = _as_stated(steps, path)
    labels = [f"{path} at time {time:.10g}" for time in times] or [str(path)]
    return vtkread.series(partial(_fetch, path, steps or (0.0,)), labels, np.array(times) if steps else None)


def _as_stated(steps: tuple[float, ...], path: Path) -> list[float]:
    """Older versions of VTK keep times in single precision; their shortest decimals are the file's."""
    if len(set(steps)) < len(steps):
        raise FullfieldError(f"{path} repeats a time, or this VTK cannot tell its times apart. Upgrade VTK.")
    rounded = all(float(np.float32(step)) == step for step in steps)
    return [float(str(np.float32(step))) if rounded else step for step in steps]


def _fetch(path: Path, steps: tuple[float, ...], index: int, names: list[str] | None) -> Any:
    with vtkread.guarded():
        reader = pv.EnSightReader(path).reader
        reader.UpdateTimeStep(steps[index])
    return reader.GetOutput()


def _check_entries(text: str) -> None:
    """VTK reads for ever in a case file that stops in the middle of a section."""
    entries = [_words(entry) for *_, entry in _VARIABLE.findall(text)]
    last = text.rstrip().rpartition("\n")[2]
    if not entries or min(map(len, entries)) < 2 or not re.search(r":\s*\S|^\s*[-+.\d]", last):
        raise EOFError("it ends early, or lists no variable")
    in_file_sets = any(len(words) > 3 and words[0].isdigit() and words[1].isdigit() for words in entries)
    if in_file_sets and "number of steps:" not in text.partition("file set:")[2]:
        raise EOFError(CUT)


def _step_counts(text: str) -> list[int]:
    """The number of steps in each time set, all of whose times must be there."""
    timing = re.split(r"(?m)^\s*FILE\s*$", text.partition("\nTIME")[2])[0]
    counts = [int(count) for count in re.findall(r"number of steps:\s*(\d+)", timing)]
    listed = [len(values.split()) for values in re.findall(r"time values:([-+.\deE\s]*)(?!\w)", timing)]
    if "time values file:" not in timing and (
        len(listed) != len(counts) or (np.array(listed) < counts).any()
    ):
        raise EOFError(CUT)
    if not counts and ("*" in text or "\nTIME" in text):
        raise EOFError("it lists no times")
    return counts


def _words(entry: str) -> list[str]:
    entry = re.split(r"change_coords_only|#", entry)[0]
    return [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', entry)]


def _check_files(case: Path, text: str, step_counts: list[int]) -> None:
    model = re.search(r"^\s*model:(.+)", text, re.MULTILINE)
    if not model:
        raise OSError("it names no geometry")
    gold = bool(re.search(r"type:\s*ensight\s+gold", text))
    name = _words(model[1])[-1]
    check = partial(
        _check, case.parent, encoding_of(_by_size(case.parent, name)[-1]), min(step_counts, default=1)
    )
    sections = check(name, walks.gold_geometry if gold else walks.older_geometry)
    measured = re.search(r"^\s*measured:(.+)", text, re.MULTILINE)
    particles = check(_words(measured[1])[-1], walks.particles) if measured else {}
    for is_complex, kind, place, entry in _VARIABLE.findall(text):
        own = particles if place == "measured node" else sections
        walk = walks.gold_variable if gold and own is sections else walks.older_variable
        for name in _words(entry)[-3:-1] if is_complex else _words(entry)[-1:]:
            check(name, partial(walk, own, _COMPONENTS[kind], place != "element"))


def _by_size(folder: Path, name: str) -> list[Path]:
    files = folder.glob(glob.escape(name).replace("[*]", "[0-9]"))
    return sorted(files, key=lambda file: file.stat().st_size) or [folder / name]


def _check(
    folder: Path, encoding: str, steps: int, name: str, walk: Callable[[Records], walks.Sections]
) -> walks.Sections:
    """Walk through the largest and the smallest file of a series, which must end in the same part."""
    files = _by_size(folder, name)
    found = []
    for path in dict.fromkeys([files[-1], files[0]]):
        with reading(path), Records.of(path, encoding) as records:
            found.append(walk(records))
            if records.stepped and whole_steps(path) < (steps if len(files) == 1 else 1):
                raise EOFError(CUT)
            if not walks.covers(found[-1], found[0]):
                raise EOFError(CUT)
    return found[0]
