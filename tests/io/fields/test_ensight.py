import pickle

import numpy as np
import pytest

from fullfield.io.fields.formats import open_field
from fullfield.messages import FullfieldError

pytest.importorskip("pyvista")
X, Y = [0, 1, 3, 0, 1, 3], [0, 0, 0, 1, 1, 1]


def write_case(folder, binary):
    def encoded(*items):
        if binary:
            return b"".join(
                item.encode().ljust(80, b"\0") if isinstance(item, str) else item.tobytes() for item in items
            )
        lines = []
        for item in items:
            form = "{}" if isinstance(item, str) else "{:12.5e}" if item.dtype.kind == "f" else "{:10d}"
            lines += ["".join(map(form.format, np.atleast_1d(row))) for row in np.atleast_1d(item)]
        return "\n".join([*lines, ""]).encode()

    whole, real = np.int32, np.float32
    fluid = ["part", whole(1), "fluid", "coordinates", whole(6), real(X + Y + [0] * 6)]
    fluid += ["quad4", whole(2), whole([[1, 2, 5, 4], [2, 3, 6, 5]])]
    inlet = ["part", whole(2), "inlet", "coordinates", whole(2), real([0, 0, 0, 1, 0, 0])]
    inlet += ["bar2", whole(1), whole([[1, 2]])]
    start = ["C Binary"] * binary + ["a", "b", "node id off", "element id off"]
    (folder / "a.geo").write_bytes(encoded(*start, *fluid, *inlet))
    for step, time in enumerate((0.1, 0.3)):
        parts = [
            "part",
            whole(1),
            "coordinates",
            real(X) + real(time),
            "part",
            whole(2),
            "coordinates",
            real([9, 9]),
        ]
        (folder / f"a.p{step}").write_bytes(encoded("p", *parts))
    (folder / "a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\nscalar per node: 1 p a.p*\nTIME\n"
        "time set: 1\nnumber of steps: 2\nfilename start number: 0\nfilename increment: 1\n"
        "time values: 0.1 0.3\n"
    )
    return folder


@pytest.mark.parametrize("binary", [False, True])
def test_each_time_has_its_own_values_on_the_fluid_part(tmp_path, binary):
    ds = pickle.loads(pickle.dumps(open_field(write_case(tmp_path, binary))))
    assert (ds.time.values.tolist(), ds.x.values.tolist(), ds.volume.sum()) == ([0.1, 0.3], X, 3)
    np.testing.assert_allclose(ds.p, ds.time + ds.x, rtol=1e-6)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["a.p1", "a.geo"])
@pytest.mark.parametrize("share", [0, 0.3, 0.55])
def test_a_cut_file_is_refused(tmp_path, binary, name, share):
    file = write_case(tmp_path, binary) / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(FullfieldError, match=r"a\."):
        open_field(tmp_path).load()
