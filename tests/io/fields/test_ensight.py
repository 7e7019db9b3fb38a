"""EnSight cases of each variant, written here as lists of words and arrays."""

import pickle

import numpy as np
import pytest

from fullfield.io.fields.formats import open_field
from fullfield.messages import FullfieldError

pytest.importorskip("pyvista")
X, Y, Z = 2 * [n * n for n in range(11)], [0] * 11 + [1] * 11, [0] * 22
QUADS = [[n, n + 1, n + 12, n + 11] for n in range(1, 11)]
TIMES = (3600.0001, 3600.0002)
VARIANTS = [
    *((form, encoding) for form in ("gold", "block", "polygons", "undef", "one file") for encoding in "AC"),
    *(("older", encoding) for encoding in "AC"),
    ("gold", "Fortran"),
]
whole, real = np.int32, np.float32


def encoded(items, encoding, width):
    if encoding == "A":
        lines = []
        for item in items:
            form = (
                "{}" if isinstance(item, str) else "{:12.5e}" if item.dtype.kind == "f" else f"{{:{width}d}}"
            )
            lines += ["".join(map(form.format, np.atleast_1d(row))) for row in np.atleast_1d(item)]
        return "\n".join([*lines, ""]).encode()
    parts = [item.encode().ljust(80, b"\0") if isinstance(item, str) else item.tobytes() for item in items]
    marks = [whole(len(part)).tobytes() * (encoding == "Fortran") for part in parts]
    return b"".join(mark + part + mark for mark, part in zip(marks, parts, strict=True))


def geometry(form):
    start = ["a", "b", "node id off", "element id off"]
    if form == "older":
        nodes = ["coordinates", whole(22), real([X, Y, Z]).T]
        return [*start, *nodes, "part 1", "fluid", "quad4", whole(10), whole(QUADS)]
    fluid = ["coordinates", whole(22), real(X), real(Y), real(Z)]
    fluid += ["nsided", whole(10), whole([4] * 10)] if form == "polygons" else ["quad4", whole(10)]
    fluid += [whole(QUADS)]
    if form == "block":
        fluid = ["block", whole([[11, 2, 1]]), real(X), real(Y), real(Z)]
    inlet = ["coordinates", whole(2), real([0, 0]), real([0, 1]), real([0, 0]), "bar2", whole(1)]
    return [*start, "part", whole(1), "fluid", *fluid, "part", whole(2), "inlet", *inlet, whole([[1, 2]])]


def pressure(form, step):
    values = real(X) + step
    if form == "older":
        return ["p", *(row[None] for row in np.split(values, [6, 12, 18]))]
    fluid = {"block": ["block"], "undef": ["coordinates undef", real([-1e4])]}.get(form, ["coordinates"])
    return ["p", "part", whole(1), *fluid, values, "part", whole(2), "coordinates", real([9, 9])]


def write_case(folder, form, encoding):
    """p = x + the number of the step, on ten cells with a boundary part beside them."""
    files = {"a.geo": geometry(form), "a.p0": pressure(form, 0), "a.p1": pressure(form, 1)}
    entries = "model: a.geo\nVARIABLE\nscalar per node: 1 p a.p*\n"
    timing = "filename start number: 0\nfilename increment: 1\ntime values: {} {}\n".format(*TIMES)
    if form == "one file":
        stepped = {name: ["BEGIN TIME STEP", *items, "END TIME STEP"] for name, items in files.items()}
        files = {"a.geo": 2 * stepped["a.geo"], "a.p1": stepped["a.p0"] + stepped["a.p1"]}
        entries = "model: 1 1 a.geo\nVARIABLE\nscalar per node: 1 1 p a.p1\n"
        timing = "time values: {} {}\nFILE\nfile set: 1\nnumber of steps: 2\n".format(*TIMES)
    files["a.geo"][:0] = [f"{encoding} Binary"] * (encoding != "A")
    for name, items in files.items():
        (folder / name).write_bytes(encoded(items, encoding, 8 if form == "older" else 10))
    kind = "ensight" if form == "older" else "ensight gold"
    (folder / "a.case").write_text(
        f"FORMAT\ntype: {kind}\nGEOMETRY\n{entries}TIME\ntime set: 1\nnumber of steps: 2\n{timing}"
    )
    return folder


@pytest.mark.parametrize(("form", "encoding"), VARIANTS)
def test_each_time_has_its_own_values_on_the_fluid_part(tmp_path, form, encoding):
    ds = pickle.loads(pickle.dumps(open_field(write_case(tmp_path, form, encoding))))
    assert ds.time.values.tolist() == list(TIMES)
    assert ds.p.values.reshape(2, 22).tolist() == [X, [x + 1 for x in X]]
    assert (ds.p[0] == ds.x).all()


@pytest.mark.parametrize(("form", "encoding"), VARIANTS)
@pytest.mark.parametrize("name", ["a.p1", "a.geo", "a.case"])
def test_a_file_cut_anywhere_is_refused_or_has_lost_nothing(tmp_path, form, encoding, name):
    expected = open_field(write_case(tmp_path, form, encoding)).load()
    content, refusals = (tmp_path / name).read_bytes(), 0
    lengths = range(0, len(content) - 10, 3 if name == "a.case" else 7 if encoding == "A" else 4)
    for length in lengths:
        (tmp_path / name).write_bytes(content[:length])
        try:
            assert open_field(tmp_path / "a.case").load().identical(expected), length
        except FullfieldError as refusal:
            refusals += "a." in str(refusal)
    assert refusals > 0.8 * len(lengths)
