import pickle

import numpy as np
import pytest

from fullfield.io.fields.formats import open_field
from fullfield.messages import FullfieldError

pytest.importorskip("pyvista")


def write_run(folder, orders=((0, 1, 2), (0, 1, 2), (2, 0, 1)), shift=0.0):
    """Three elements of 3 × 3 points in a row, with u = x + t, v = y and p = t."""
    for step, order in enumerate(orders, 1):
        y, x = np.mgrid[0:1:3j, 0:1:3j]
        mesh = np.array([[x + element, y] for element in order])
        tags = "XUP" if step == 1 or shift else "UP"
        header = f"#std 4  3  3  1 {3:10} {3:10} {step / 4:20.13E} {step:9} {0:6} {1:6} {tags}".ljust(132)
        blocks = [mesh + shift * (step - 1)] if "X" in tags else []
        blocks += [mesh + np.reshape([step / 4, 0], (2, 1, 1)), np.full((3, 9), step / 4)]
        content = header.encode() + np.float32(6.54321).tobytes() + (np.int32(order) + 1).tobytes()
        (folder / f"a0.f{step:05}").write_bytes(content + b"".join(np.float32(b).tobytes() for b in blocks))
    (folder / "a.nek5000").write_text("filetemplate: a%01d.f%05d\nfirsttimestep: 1\nnumtimesteps: 3\n")
    return folder


@pytest.mark.parametrize("first", [(0, 1, 2), (1, 2, 0)])
def test_shared_points_count_once_in_any_order_of_elements(tmp_path, capfd, first):
    ds = pickle.loads(pickle.dumps(open_field(write_run(tmp_path, (first, (0, 1, 2), (2, 0, 1)))))).load()
    assert (ds.time.values.tolist(), ds.sizes["point"], ds.volume.sum()) == ([0.25, 0.5, 0.75], 21, 3)
    assert list(ds) == ["Velocityx", "Velocityy", "Pressure"]
    np.testing.assert_allclose(ds.Velocityx, ds.time + ds.x)
    np.testing.assert_allclose(ds.Pressure[:, 7], ds.time)
    assert capfd.readouterr().out == ""


def test_a_moving_mesh_is_refused(tmp_path):
    with pytest.raises(FullfieldError, match="f00002 has another mesh"):
        open_field(write_run(tmp_path, shift=0.1)).load()


@pytest.mark.parametrize("length", [0, 50, 300])
def test_a_cut_file_is_named(tmp_path, length):
    file = write_run(tmp_path) / "a0.f00002"
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(FullfieldError, match=r"f00002.*cut short"):
        open_field(tmp_path)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("dtype", ["<f4", "<f8", ">f8"])
@pytest.mark.parametrize(("tags", "files"), [("XUP", 1), ("XPTS02", 1), ("XUT", 2)])
def test_every_precision_and_set_of_fields_gives_its_values(tmp_path, depth, dtype, tags, files):
    z, y, x = np.mgrid[:depth, 0:1:3j, 0:1:3j]
    mesh = np.array([[x + element, y, z][: depth + 1] for element in range(2)])
    offsets = {"P": [30], "T": [40], "S": [50, 60]}
    for rank, own in enumerate(np.split(np.arange(2), files)):
        sizes = f"{dtype[2]} 3 3 {depth} {len(own)} 2"
        blocks = [mesh[own], *[mesh[own] + 10] * ("U" in tags)]
        blocks += [mesh[own, 0] + offset for tag in tags for offset in offsets.get(tag, ())]
        start = [np.array(6.54321, f"{dtype[0]}f4"), (own + 1).astype(f"{dtype[0]}i4")]
        arrays = b"".join(array.tobytes() for array in [*start, *(block.astype(dtype) for block in blocks)])
        header = f"#std {sizes} 0.5 1 {rank} {files} {tags} 1.0 F".ljust(132)
        (tmp_path / f"a{rank}.f00001").write_bytes(header.encode() + arrays)
    (tmp_path / "a.nek5000").write_text("filetemplate: a%01d.f%05d\nfirsttimestep: 1\nnumtimesteps: 1\n")
    ds = open_field(tmp_path).isel(time=0)
    assert ds.sizes["point"] == 15 * depth and ds.volume.sum() == pytest.approx(2)
    expected = {f"Velocity{axis}": ds[axis] + 10 for axis in "xyz"[: depth + 1] if "U" in tags}
    names = {"Pressure": 30, "Temperature": 40, "S01": 50, "S02": 60}
    expected |= {name: ds.x + offset for name, offset in names.items() if name[0] in tags}
    assert list(ds) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(ds[name], values)
