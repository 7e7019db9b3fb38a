"""Walks through geometry and variable files, in EnSight Gold and in the older EnSight 6."""

import re
from math import prod

from fullfield.io.fields.ensight.records import CUT, Records

Sections = dict[tuple[int, str], int]  # how many nodes, or elements of one type, each part has
NODES, BLOCK = "coordinates", "block"
SHARED = (0, NODES)  # in EnSight 6, and for particles, the nodes belong to no part
_ELEMENT = re.compile(r"(?:g_)?(?:point|nsided|nfaced|(?:bar|tria|quad|tetra|pyramid|penta|hexa)(\d+))")
_GOLD_WIDTH, _OLDER_WIDTH = 10, 8  # of an integer, in ASCII
_OLDER_PER_LINE = 6  # real numbers


def covers(smallest: Sections, largest: Sections) -> bool:
    """Whether one file of a series has every part of another. With fixed connectivity it has only nodes."""
    only_nodes = all(name == NODES for _, name in smallest)
    return all(key in smallest for key in largest if key[1] == NODES or not only_nodes)


def _header(records: Records) -> tuple[bool, bool]:
    """Whether nodes, and elements, are listed with their numbers."""
    _, _, nodes, elements = (records.line().endswith(("given", "ignore")) for _ in range(4))
    return nodes, elements


def _unexpected(word: str) -> EOFError:
    return EOFError(f"unexpected {word[:20]!r}")


def _cells(sizes: list[int]) -> int:
    return prod(max(size - 1, 1) for size in sizes)


def _finished(sections: Sections, part: int) -> Sections:
    if not any(own == part for own, _ in sections):
        raise EOFError(CUT)
    return sections


def gold_geometry(records: Records) -> Sections:
    node_ids, element_ids = _header(records)
    sections: Sections = {}
    part = 0
    for word in records.words():
        if word == "extents":
            records.skip(6, 2)
        elif word == "part":
            (part,), _ = records.integers(1), records.line()
        elif word == NODES:
            sections[part, NODES] = count = records.integers(1)[0]
            records.skip(count * node_ids, 1, _GOLD_WIDTH)
            records.skip(3 * count)
        elif word.startswith(BLOCK):
            sections[part, NODES], sections[part, BLOCK] = _gold_block(records, word)
        elif word in ("ghost_flags", "element_ids", "node_ids"):
            records.skip(sections[part, NODES if word == "node_ids" else BLOCK], 1, _GOLD_WIDTH)
        elif element := _ELEMENT.fullmatch(word):
            sections[part, word] = _gold_elements(records, word, int(element[1] or 1), element_ids)
        else:
            raise _unexpected(word)
    return _finished(sections, part)


def _gold_block(records: Records, options: str) -> tuple[int, int]:
    sizes = records.integers(3, 1)
    if "range" in options:
        ends = records.integers(6, 1)
        sizes = [high - low + 1 for low, high in zip(ends[::2], ends[1::2], strict=True)]
    records.skip(6 if "uniform" in options else sum(sizes) if "rectilinear" in options else 3 * prod(sizes))
    records.skip(prod(sizes) * ("iblanked" in options), 1, _GOLD_WIDTH)
    return prod(sizes), _cells(sizes)


def _gold_elements(records: Records, kind: str, corners: int, numbered: bool) -> int:
    count = rows = records.integers(1)[0]
    records.skip(count * numbered, 1, _GOLD_WIDTH)
    if kind.endswith("nfaced"):
        rows = sum(records.integers(rows))
    if not kind.endswith(("nsided", "nfaced")):
        records.skip(rows * corners, corners, _GOLD_WIDTH)
    elif sizes := records.integers(rows):
        records.skip(sum(sizes[:-1]) if records.binary else rows - 1, 1, 0)
        records.skip(sizes[-1], sizes[-1], _GOLD_WIDTH)
    return count


def gold_variable(geometry: Sections, components: int, on_nodes: bool, records: Records) -> Sections:
    records.line()
    sections: Sections = {}
    part = 0
    for word in records.words():
        kind, _, form = word.partition(" ")
        key = (part, NODES if on_nodes else kind)
        if word == "part":
            (part,) = records.integers(1)
            sections |= {(part, NODES): 0} if geometry.get((part, NODES)) == 0 else {}
            continue
        if key not in geometry or (on_nodes and kind not in (NODES, BLOCK)):
            raise EOFError("it does not match the geometry")
        sections[key] = count = geometry[key]
        if form.strip() == "partial":
            (count,) = records.integers(1)
            records.skip(count, 1, _GOLD_WIDTH)
        records.skip(count * components + (form.strip() == "undef"))
    return _with_whole_last_part(sections, geometry, part, on_nodes)


def _with_whole_last_part(sections: Sections, geometry: Sections, part: int, on_nodes: bool) -> Sections:
    """A variable may leave out whole parts, but stopping between the types of element of one is a cut."""
    expected = [key for key in geometry if key[0] == part and key[1] != NODES and not key[1].startswith("g_")]
    if not on_nodes and any(geometry[key] and key not in sections for key in expected):
        raise EOFError(CUT)
    return _finished(sections, part)


def older_geometry(records: Records) -> Sections:
    node_ids, element_ids = _header(records)
    sections: Sections = {}
    part = -1
    for word in records.words():
        if word == NODES:
            sections[SHARED] = count = records.integers(1)[0]
            records.skip(count * (3 + node_ids), 3 + node_ids, 11)
        elif word.startswith("part"):
            part, _ = int(word.removeprefix("part")), records.line()
        elif word.startswith(BLOCK):
            sizes = records.integers(3, 1)
            sections[part, NODES], sections[part, BLOCK] = prod(sizes), _cells(sizes)
            _older_block(records, prod(sizes), 3)
            records.skip(prod(sizes) * ("iblanked" in word), 10, _OLDER_WIDTH)
        elif element := _ELEMENT.fullmatch(word):
            sections[part, word] = count = records.integers(1)[0]
            columns = int(element[1] or 1) + element_ids
            records.skip(count * columns, columns, _OLDER_WIDTH)
        else:
            raise _unexpected(word)
    return _finished(sections, part)


def _older_block(records: Records, count: int, components: int) -> None:
    for _ in range(components):
        records.skip(count, _OLDER_PER_LINE)


def older_variable(geometry: Sections, components: int, on_nodes: bool, records: Records) -> Sections:
    records.line()
    sections: Sections = {SHARED: geometry.get(SHARED, 0)} if on_nodes else {}
    records.skip(sections.get(SHARED, 0) * components, _OLDER_PER_LINE)
    part = 0
    for word in records.words():
        if word.startswith("part"):
            part = int(word.removeprefix("part"))
            continue
        if (key := (part, NODES if on_nodes else word)) not in geometry:
            raise EOFError("it does not match the geometry")
        sections[key] = geometry[key]
        if word == BLOCK:
            _older_block(records, geometry[key], components)
        else:
            records.skip(geometry[key] * components, _OLDER_PER_LINE)
    return _with_whole_last_part(sections, geometry, part, on_nodes)


def particles(records: Records) -> Sections:
    records.line(), records.line()
    (count,) = records.integers(1)
    records.skip(4 * count, 4, 11)
    return {SHARED: count}
