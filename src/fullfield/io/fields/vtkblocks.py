"""The blocks and pieces that VTK's readers return, as one dataset in which what is blanked is missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkDataSetAttributes
from vtkmodules.vtkFiltersCore import vtkAppendFilter

from fullfield.field.lazy import as_float
from fullfield.messages import listing

COMPONENTS = {
    2: ("x", "y"),
    3: ("x", "y", "z"),
    6: ("xx", "yy", "zz", "xy", "yz", "xz"),
    9: tuple(row + column for row in "xyz" for column in "xyz"),
}
_VALID = "vtkValidPointMask"  # zero where a resampling found no data
_GHOSTS = vtkDataSetAttributes.GhostArrayName()
_DUPLICATE = int(vtkDataSetAttributes.DUPLICATECELL)
_UNSEEN = int(vtkDataSetAttributes.HIDDENCELL | vtkDataSetAttributes.REFINEDCELL)
_HIDDEN_POINT = int(vtkDataSetAttributes.HIDDENPOINT)


def leaves(data: Any) -> Iterator[Any]:
    """A shallow copy of each dataset within `data`, which its reader will not reuse."""
    if isinstance(data, list):
        for part in data:
            yield from leaves(part)
    elif data is not None and data.IsA("vtkCompositeDataSet"):
        parts = data.NewIterator()
        parts.InitTraversal()
        while not parts.IsDoneWithTraversal():
            yield from leaves(parts.GetCurrentDataObject())
            parts.GoToNextItem()
    elif data is not None and data.IsA("vtkDataSet") and data.GetNumberOfPoints():
        own = data.NewInstance()
        own.ShallowCopy(data)
        yield own


def arrays_of(attributes: Any) -> dict[str, np.ndarray]:
    found = (attributes.GetArray(n) for n in range(attributes.GetNumberOfArrays()))
    return {array.GetName(): vtk_to_numpy(array) for array in found if array is not None and array.GetName()}


def fields_of(attributes: Any) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays_of(attributes).items() if not name.startswith("vtk")}


def joined(data: Any) -> tuple[list[Any], list[str]]:
    """The parts that fill the domain, each with the same fields, and what is worth saying about them."""
    parts, remarks = list(leaves(data)), []
    if not parts:
        raise OSError("it holds no points")
    if len(parts) > 1:
        ranks = [part.GetCell(0).GetCellDimension() if part.GetNumberOfCells() else 0 for part in parts]
        parts = _overlaid([part for part, rank in zip(parts, ranks, strict=True) if rank == max(ranks)])
        if min(ranks) < max(ranks):
            remarks.append("left out the parts with fewer dimensions, such as boundaries")
    if labels := _drop_labels(parts):
        remarks.append(f"left out {listing(labels)}, taking whole numbers for labels")
    for part in parts:
        _order_components(part)
        _blank(part)
    if partial := _fill_absent(parts):
        remarks.append(f"only some blocks have {listing(partial)}; elsewhere the values are missing")
    return parts, remarks


def appended(parts: list[Any]) -> Any:
    """One unstructured grid, less the cells that only repeat those of another piece."""
    whole = parts[0]
    if len(parts) > 1 or not whole.IsA("vtkUnstructuredGrid"):
        append = vtkAppendFilter()
        for part in parts:
            append.AddInputData(part)
        append.Update()
        whole = append.GetOutput()
    if whole.GetCellData().HasArray(_GHOSTS):
        whole.RemoveGhostCells()
    return whole


def _put(attributes: Any, name: str, values: np.ndarray) -> None:
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    attributes.AddArray(array)


def _sides(part: Any) -> tuple[Any, Any]:
    return part.GetPointData(), part.GetCellData()


def _overlaid(parts: list[Any]) -> list[Any]:
    """Parts on the very same cells become one: some programs write the mesh again for each field."""
    kept = []
    firsts: dict[tuple, Any] = {}
    for part in parts:
        last = part.GetNumberOfCells() - 1
        samples = [part.GetCell(n).GetBounds() for n in (0, last // 2, last)] if last >= 0 else []
        first = firsts.setdefault((part.GetNumberOfPoints(), last, part.GetBounds(), *samples), part)
        pairs = list(zip(_sides(first), _sides(part), strict=True))
        if first is part or any(set(fields_of(ours)) & set(fields_of(theirs)) for ours, theirs in pairs):
            kept.append(part)
            continue
        for ours, theirs in pairs:
            for name in fields_of(theirs):
                ours.AddArray(theirs.GetArray(name))
    return kept


def _drop_labels(parts: list[Any]) -> list[str]:
    """Beside real numbers, integers are labels such as cell numbers."""
    sides = [side for part in parts for side in _sides(part)]
    arrays = [(side, name, array) for side in sides for name, array in fields_of(side).items()]
    labels = [(side, name) for side, name, array in arrays if array.dtype.kind != "f"]
    if len(labels) == len(arrays):
        return []
    for side, name in labels:
        side.RemoveArray(name)
    return list(dict.fromkeys(name for _, name in labels))


def _order_components(part: Any) -> None:
    """Components that the file names are put in VTK's usual order."""
    for side in _sides(part):
        for name, values in fields_of(side).items():
            array = side.GetArray(name)
            usual = COMPONENTS.get(array.GetNumberOfComponents(), ())
            stated = tuple(str(array.GetComponentName(n)).lower() for n in range(len(usual)))
            if stated != usual and set(stated) == set(usual):
                _put(side, name, values[:, [stated.index(component) for component in usual]])


def _blank(part: Any) -> None:
    """NaN where points or cells are marked as hidden or invalid. Of the marks, only "duplicate" stays."""
    points, cells = (arrays_of(side) for side in _sides(part))
    if not {_GHOSTS, _VALID} & {*points, *cells}:
        return
    point_marks = points.get(_GHOSTS, np.zeros(part.GetNumberOfPoints(), np.uint8))
    cell_marks = cells.get(_GHOSTS, np.zeros(part.GetNumberOfCells(), np.uint8))
    hidden_points, hidden_cells = (point_marks & _HIDDEN_POINT) > 0, (cell_marks & _UNSEEN) > 0
    duplicates = (cell_marks & _DUPLICATE) > 0
    for side in _sides(part):
        side.RemoveArray(_GHOSTS)
    if hidden_points.any() or hidden_cells.any():
        hidden_points, hidden_cells = _spread(part, hidden_points, hidden_cells)
    lost_points = hidden_points | (points.get(_VALID, 1) == 0)
    lost_cells = hidden_cells | (cells.get(_VALID, 1) == 0) | duplicates
    for side, lost in zip(_sides(part), (lost_points, lost_cells), strict=True):
        for name, values in fields_of(side).items() if lost.any() else ():
            blanked = values.astype(as_float(values.dtype))
            blanked[lost] = np.nan
            _put(side, name, blanked)
    if duplicates.any():
        _put(part.GetCellData(), _GHOSTS, (_DUPLICATE * duplicates).astype(np.uint8))


def _spread(part: Any, points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cell with a hidden corner is hidden, and so is a point that lies only in cells marked as hidden."""
    links = appended([part]).GetCells()
    corners = vtk_to_numpy(links.GetConnectivityArray())
    owners = np.repeat(np.arange(len(cells)), np.diff(vtk_to_numpy(links.GetOffsetsArray())))
    used, seen = (np.bincount(corners, weights, len(points)) > 0 for weights in (None, ~cells[owners]))
    return points | (used & ~seen), cells | (np.bincount(owners, points[corners], len(cells)) > 0)


def _fill_absent(parts: list[Any]) -> list[str]:
    """Give every part every array, in one type: appending keeps only those. Returns the fields added."""
    if len(parts) == 1:
        return []
    added = _fill_side([part.GetPointData() for part in parts], [part.GetNumberOfPoints() for part in parts])
    added += _fill_side([part.GetCellData() for part in parts], [part.GetNumberOfCells() for part in parts])
    unmarked = [part for part in parts if not part.GetCellData().HasArray(_GHOSTS)]
    for part in unmarked if len(unmarked) < len(parts) else ():
        _put(part.GetCellData(), _GHOSTS, np.zeros(part.GetNumberOfCells(), np.uint8))
    return list(dict.fromkeys(added))


def _fill_side(sides: list[Any], counts: list[int]) -> list[str]:
    own, added = [fields_of(side) for side in sides], []
    for name, example in {name: array for arrays in own for name, array in arrays.items()}.items():
        dtype = np.result_type(*(as_float(arrays[name].dtype) for arrays in own if name in arrays))
        for side, arrays, count in zip(sides, own, counts, strict=True):
            if name not in arrays:
                _put(side, name, np.full((count, *example.shape[1:]), np.nan, dtype))
                added.append(name)
            elif arrays[name].dtype != dtype:
                _put(side, name, arrays[name].astype(dtype))
    return added
