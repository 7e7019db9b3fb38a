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
