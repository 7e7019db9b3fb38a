"""EnSight cases: the parts that fill the domain, without the boundary parts."""

import glob
import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io.fields import vtkread
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import reading

_COMPONENTS = {"scalar": 1, "vector": 3, "tensor symm": 6, "tensor asym": 9}
_ELEMENT = re.compile(r"(?:g_)?(?:point|nsided|nfaced|(?:bar|tria|quad|tetra|pyramid|penta|hexa)(\d+))")


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    path = paths[0].absolute()
    _check_complete(path)
    with vtkread.guarded():
        steps = vtkread.time_steps(pv.EnSightReader(path).reader)
    labels = [f"{path} at time {step:g}" for step in steps] or [str(path)]
    # The reader keeps times in single precision; their shortest decimals are what the case file says.
    times = np.array([float(str(np.float32(step))) for step in steps]) if steps else None
    return vtkread.series(partial(_fetch, path, steps or (0.0,)), labels, times)


def _fetch(path: Path, steps: tuple[float, ...], index: int, names: list[str] | None) -> Any:
    with vtkread.guarded():
        reader = pv.EnSightReader(path).reader
        reader.UpdateTimeStep(steps[index])
    return reader.GetOutput()


def _check_complete(case: Path) -> None:
    """VTK crashes on a file that is cut short, or invents its values. So walk through the
    geometry and the smallest file of each variable first, where they are in the usual Gold form."""

    def smallest(entry: str) -> Path:
        name = re.findall(r'"[^"]*"|\S+', entry.replace("change_coords_only", "#").partition("#")[0])[
            -1
        ].strip('"')
        files = case.parent.glob(glob.escape(name).replace("[*]", "[0-9]"))
        return min(files, key=lambda file: file.stat().st_size, default=case.parent / name)

    text = case.read_text("latin-1")
    model = re.search(r"^\s*model:(.+)", text, re.MULTILINE)
    if not model:
        raise OSError("it names no geometry")
    if not re.search(r"type:\s*ensight\s+gold", text) or "change_coords_only" in text:
        return
    with reading(path := smallest(model[1])), path.open("rb") as file:
        binary = file.peek(8)[:8].lower() == b"c binary"
        counts = None if b"fortran" in file.peek(24)[:24].lower() else _walk_geometry(_Records(file, binary))
    entries = re.findall(rf"^\s*({'|'.join(_COMPONENTS)}) per (?:node|element):(.+)", text, re.MULTILINE)
    for kind, entry in entries if counts else ():
        with reading(path := smallest(entry)), path.open("rb") as file:
            _walk_variable(_Records(file, binary), counts or {}, _COMPONENTS[kind])


class _Records:
    """A file as lines of text, or as 80-byte words and 4-byte numbers."""

    def __init__(self, file: IO[bytes], binary: bool) -> None:
        self.file, self.binary, self.order = file, binary, ""

    def word(self) -> str:
        raw = self.file.read(80) if self.binary else self.file.readline()
        if self.binary and 0 < len(raw) < 80:
            raise EOFError("it ends early")
        return raw.partition(b"\0")[0].decode("latin-1").strip().lower()

    def integers(self, count: int) -> np.ndarray:
        if self.binary:
            raw = self.file.read(4 * count)
            self.order = self.order or ("<i4" if raw[3] == 0 else ">i4")  # the first is a small part number
            return np.frombuffer(raw, self.order, count)
        return np.array(list(islice(self.file, count)), int).reshape(count)

    def skip(self, rows: int, width: int = 1) -> None:
        if rows and self.binary:
            self.file.seek(4 * int(rows) * int(width) - 1, 1)
        last = (
            b"\n"
            if not rows
            else self.file.read(1)
            if self.binary
            else next(islice(self.file, rows - 1, None), b"")
        )
        if not last or not (
            self.binary or last.endswith(b"\n") or len(last) >= 10 * width + 2 * (b"." in last)
        ):
            raise EOFError("it ends early")


def _walk_geometry(records: _Records) -> dict[tuple[int, str], int] | None:
    """How many nodes and elements of each type each part has; None for a form that is not checked."""
    head = [records.word() for _ in range(4 + records.binary)]
    node_ids, element_ids = (line.endswith(("given", "ignore")) for line in head[-2:])
    counts, part = {}, 0
    if any(line.startswith("begin time step") for line in head):
        return None
    while word := records.word():
        if word == "extents":
            records.skip(3, 2)
        elif word == "part":
            part, _ = int(records.integers(1)[0]), records.word()
        elif word.startswith("block"):
            return None
        elif word == "coordinates":
            counts[part, word] = count = int(records.integers(1)[0])
            records.skip((3 + node_ids) * count)
        elif element := _ELEMENT.fullmatch(word):
            counts[part, word] = rows = int(records.integers(1)[0])
            records.skip(rows * element_ids)
            if word.endswith("nfaced"):
                rows = int(records.integers(rows).sum())
            if word.endswith(("nsided", "nfaced")):
                corners = int(records.integers(rows).sum())
                records.skip(corners if records.binary else rows)
            else:
                records.skip(rows, int(element[1] or 1))
        else:
            raise EOFError(f"unexpected {word[:20]!r}")
    if not counts or (part, "coordinates") not in counts:
        raise EOFError("it ends early")
    return counts


def _walk_variable(records: _Records, counts: dict[tuple[int, str], int], components: int) -> None:
    records.word()
    part, complete = 0, False
    while word := records.word():
        if word.endswith(("undef", "partial")):
            return
        if word == "part":
            part = int(records.integers(1)[0])
            complete = counts.get((part, "coordinates")) == 0
        elif (part, word) in counts:
            records.skip(counts[part, word] * components)
            complete = True
        else:
            raise EOFError("it does not match the geometry")
    if not complete:
        raise EOFError("it ends early")
