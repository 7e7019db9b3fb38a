"""OpenFOAM's files: ASCII or binary, compressed or collated.

VTK's reader takes a field from any file whose header names it, such as `p.orig`, and knows neither
collated files nor named dimensions. So it is given only the mesh.
"""

import gzip
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.io.fields.openfoam.dimensions import unit_of

HEAD_BYTES = 2**13  # hold a file's header and dimensions
COMPONENTS = {
    "volScalarField": ("",),
    "volSphericalTensorField": ("",),
    "volVectorField": ("x", "y", "z"),
    "volSymmTensorField": ("xx", "xy", "xz", "yy", "yz", "zz"),
    "volTensorField": tuple(row + column for row in "xyz" for column in "xyz"),
}
_COMMENT = rb"//[^\n]*|/\*.*?\*/"
_GAP = rb"(?:\s+|" + _COMMENT + rb")*+"
_HEADER = re.compile(_GAP + rb'FoamFile\s*\{((?:"[^"]*"|[^}])*+)\}', re.DOTALL)
_LIST = re.compile(_GAP + rb"(\d*)\s*([({])", re.DOTALL)
_INTERNAL = re.compile(_COMMENT + rb"|(?<![$\w])internalField\s+(nonuniform\s+(?:List<\w+>)?)?", re.DOTALL)
_ONE_A_LINE = bytes.maketrans(b"() \t\r", b"\n\n\n\n\n")
_SHORT_BYTES = 2**14  # beyond this, the quicker parser of pandas makes up for its start
_DEEPEST = 8  # of macros and included files, which could otherwise refer to each other for ever


@dataclass(frozen=True)
class Block:
    """What one processor wrote of a file; of a serial case, all of it."""

    header: dict[str, str]
    content: bytes
    start: int  # of what follows the header

    @property
    def binary(self) -> bool:
        return self.header.get("format") == "binary"

    def bits(self, kind: str) -> int | None:
        """The stated width of a "label" or a "scalar"."""
        found = re.search(rf"{kind}=(\d+)", self.header.get("arch", ""))
        return int(found[1]) if found else None

    @property
    def byte_order(self) -> str:
        return ">" if "MSB" in self.header.get("arch", "") else "<"


def without_comments(content: bytes) -> bytes:
    return re.sub(_COMMENT, b" ", content, flags=re.DOTALL)


def find(folder: Path, name: str) -> Path | None:
    return next((file for file in (folder / name, folder / f"{name}.gz") if file.is_file()), None)


def _content(path: Path, size: int = -1) -> bytes:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return file.read(size)


def _block(content: bytes, inherited: dict[str, str]) -> Block:
    found = _HEADER.match(content)
    if not found:
        return Block(inherited, content, 0)
    entries = re.findall(r'(\w+)\s+("[^"]*"|[^;]*?)\s*;', found[1].decode("latin-1"))
    return Block({key: value.strip('"') for key, value in entries}, content, found.end())


def blocks(path: Path, size: int = -1) -> list[Block]:
    """The blocks of a file. A collated one lists the bytes of each, and only the first need have a header."""
    whole = _block(_content(path, size), {})
    if whole.header.get("class") != "decomposedBlockData":
        return [whole]
    found: list[Block] = []
    at = whole.start
    while opening := _LIST.match(whole.content, at):
        at = opening.end() + int(opening[1])
        found.append(_block(whole.content[opening.end() : at], found[0].header if found else {}))
        at += len(b")")
    return found


def describe(path: Path) -> tuple[tuple[str, ...], str] | None:
    """The components and the unit of a volume field; None for any other file."""
    block = next(iter(blocks(path, HEAD_BYTES)), None)
    if block is None or block.header.get("class") not in COMPONENTS:
        return None
    text = re.sub(_COMMENT, b"", block.content[block.start :], flags=re.DOTALL)
    found = re.search(rb"\bdimensions\s*\[([^\]]*)\]", text)
    return COMPONENTS[block.header["class"]], unit_of(found[1].decode("latin-1")) if found else ""


def labels(block: Block) -> np.ndarray:
    """A list of cell numbers. Where the header does not state their width, the list's length shows it."""
    opening = _LIST.match(block.content, block.start)
    if not opening:
        raise ValueError("a list of labels is damaged")
    count, body = int(opening[1] or -1), block.content[opening.end() :]
    if opening[2] == b"{":  # one value, repeated
        return np.full(count, int(body.partition(b"}")[0]))
    if not block.binary:
        return _numbers(body.partition(b")")[0], int)
    wide = block.bits("label") == 64 or (not block.bits("label") and _closes(body, 8 * count))
    return np.frombuffer(body, f"{block.byte_order}i{8 if wide else 4}", count)


def _closes(content: bytes, at: int) -> bool:
    return content[at : at + 1] == b")"


def internal_field(block: Block, path: Path, cells: int) -> np.ndarray:
    """A (cell, component) array. Raises ValueError if it is damaged, or needs more than plain macros."""
    width, content = len(COMPONENTS.get(block.header.get("class", ""), "")), block.content
    entry = next((m for m in _INTERNAL.finditer(content, block.start) if m[0][:1] != b"/"), None)
    if entry is None:
        raise ValueError("no internalField")
    if not entry[1]:
        text = content[entry.end() : content.index(b";", entry.end())]
        value = _expanded(text, _with_includes(content[: entry.start()], path)).replace(b"uniform", b"")
        return np.broadcast_to(_numbers(value, float).reshape(width), (cells, width))
    if not cells:
        return np.zeros((0, width))
    opening = _LIST.match(content, entry.end())
    if not opening or int(opening[1] or cells) != cells:
        raise ValueError("another number of cells")
    start = opening.end()
    if opening[2] == b"{":
        value = content[start : content.index(b"}", start)]
        return np.broadcast_to(_numbers(value, float).reshape(width), (cells, width))
    if not block.binary:
        return _numbers(content[start : content.index(b";", start)], float).reshape(cells, width)
    size = (block.bits("scalar") or 64) // 8
    if not _closes(content, start + size * cells * width):
        raise ValueError("cut short")
    return np.frombuffer(content, f"{block.byte_order}f{size}", cells * width, start).reshape(-1, width)


def _numbers(text: bytes, kind: type) -> np.ndarray:
    text = text.translate(_ONE_A_LINE)
    if len(text) > _SHORT_BYTES:
        return pd.read_csv(io.BytesIO(text), header=None, dtype=kind, na_filter=b"n" in text)[0].to_numpy()
    return np.fromstring(text, kind, sep=" ") if text and not text.isspace() else np.zeros(0, kind)


def _with_includes(text: bytes, path: Path, depth: int = 0) -> bytes:
    def included(found: re.Match[bytes]) -> bytes:
        file = path.parent / found[1].decode("latin-1")
        if depth == _DEEPEST or not file.is_file():
            return b""
        return _with_includes(file.read_bytes(), file, depth + 1)

    return re.sub(rb'#include\s+"([^"]+)"', included, re.sub(_COMMENT, b"", text, flags=re.DOTALL))


def _expanded(text: bytes, definitions: bytes) -> bytes:
    """`text` with each $name replaced by the last entry of that name."""
    entries = dict(re.findall(rb"(\w+)\s+([^;{}]+);", definitions))
    for _ in range(_DEEPEST):
        text = re.sub(rb"\$(\w+)", lambda found: entries.get(found[1], b"?"), text)[:HEAD_BYTES]
    return text
