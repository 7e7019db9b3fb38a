"""How long `open_field(...).load()` takes, against the library that reads the same files.

    python benchmarks/reading.py [--only NAME ...] [--sizes small large] [--cpu-time]

The library's time is given twice: for its bare arrays, and for the least further work that gives a
labelled result (an xarray Dataset; for a mesh, its cell centres and volumes too). Files are in the
page cache, imports are not timed, and each figure is the best of several alternating runs.
"""

import argparse
import logging
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyvista as pv
import xarray as xr
from scipy.io import loadmat, savemat

from fullfield.io.fields.formats import from_array, open_field, write_field

# Snapshots and points along a side, for arrays and for formats with a file to each snapshot.
SIZES = {
    "small": {"array": (20, 64), "series": (10, 64)},
    "large": {"array": (100, 512), "series": (40, 400)},
}
DIMS = ("time", "y", "x")


def fields(count, side):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=(count, side, side)) for name in "uv"}


def labelled(arrays, dims=DIMS):
    shape = np.shape(next(iter(arrays.values())))
    coords = {dim: np.arange(float(n)) for dim, n in zip(dims, shape, strict=True) if dim != "point"}
    return xr.Dataset({name: (dims, np.asarray(array)) for name, array in arrays.items()}, coords)


def through_xarray(path, arrays):
    write_field(from_array(np.stack(list(arrays.values())), ("var", *DIMS), list(arrays)), path)
    return path, lambda: xr.load_dataset(path), lambda ds: ds


def netcdf(folder, arrays):
    return through_xarray(folder / "a.nc", arrays)


def zarr(folder, arrays):
    return through_xarray(folder / "a.zarr", arrays)


def npy(folder, arrays):
    np.save(path := folder / "a.npy", arrays["u"])
    return path, lambda: {"u": np.load(path)}, labelled


def npz(folder, arrays):
    np.savez(path := folder / "a.npz", **arrays)
    return path, lambda: dict(np.load(path)), labelled


def hdf5(folder, arrays):
    with h5py.File(path := folder / "a.h5", "w") as file:
        file.update(arrays)

    def read():
        with h5py.File(path) as file:
            return {name: item[()] for name, item in file.items()}

    return path, read, labelled


def matlab(folder, arrays):
    savemat(path := folder / "a.mat", arrays)
    return path, lambda: {name: a for name, a in loadmat(path).items() if name in arrays}, labelled


def text(folder, arrays, suffix, header, **options):
    count, side, _ = arrays["u"].shape
    y, x = np.mgrid[:side, :side] * 0.25
    for n in range(count):
        table = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), **{k: a[n].ravel() for k, a in arrays.items()}})
        body = table.to_csv(header=False, index=False, float_format="%.6g", **options)
        (folder / f"f{n:03}{suffix}").write_text(header.format(side=side, n=n) + "\n" + body)

    def read():
        return [pd.read_csv(path, skiprows=1, header=None, **options) for path in sorted(folder.iterdir())]

    def label(tables):
        return labelled(
            {k: [t[c].to_numpy().reshape(side, side) for t in tables] for k, c in (("u", 2), ("v", 3))}
        )

    return folder, read, label


def csv(folder, arrays):
    return text(folder, arrays, ".csv", "x,y,u,v", sep=",")


def davis(folder, arrays):
    header = '#DaVis 8.1.6 2D-vector 32 {side} {side} "position" "mm" "position" "mm" "velocity" "m/s"'
    return text(folder, arrays, ".txt", header, sep="\t", decimal=",")


def tecplot(folder, arrays):
    return text(
        folder, arrays, ".dat", "VARIABLES=x,y,u,v ZONE I={side}, J={side}, SOLUTIONTIME={n}", sep=" "
    )


def each_time(reader):
    meshes = []
    for step in reader.time_values:
        reader.set_active_time_value(step)
        meshes.append(reader.read()[0].copy(deep=False))
    return meshes


def label_meshes(meshes):
    ds = labelled({name: [mesh[name] for mesh in meshes] for name in "uv"}, ("time", "point"))
    centres, volume = meshes[0].cell_centers().points, meshes[0].compute_cell_sizes()["Volume"]
    return ds.assign_coords(x=("point", centres[:, 0]), y=("point", centres[:, 1]), volume=("point", volume))


def vtk(folder, arrays):
    count, side, _ = arrays["u"].shape
    mesh, entries = pv.ImageData(dimensions=(side + 1, side + 1, 2)).to_hexahedra(), ""
    for n in range(count):
        mesh.cell_data.update({name: array[n].ravel() for name, array in arrays.items()})
        mesh.save(folder / f"f{n}.vtu")
        entries += f'<DataSet timestep="{n}" file="f{n}.vtu"/>'
    (path := folder / "a.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    return path, lambda: each_time(pv.get_reader(path)), label_meshes


def openfoam(folder, arrays):
    def write(name, kind, body):
        (folder / name).parent.mkdir(exist_ok=True)
        header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {Path(name).name}; }}\n"
        (folder / name).write_text(header + body)

    count, side, _ = arrays["u"].shape
    corners = " ".join(f"({x} {y} {z})" for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1)))
    block = f"hex (0 1 2 3 4 5 6 7) ({side} {side} 1) simpleGrading (1 1 1)"
    write("system/blockMeshDict", "dictionary", f"vertices ({corners}); blocks ({block}); boundary ();")
    write("system/controlDict", "dictionary", "deltaT 1; writeInterval 1;")
    subprocess.run(["blockMesh"], cwd=folder, check=True, capture_output=True)
    for name, array in arrays.items():
        for n in range(count):
            values = "\n".join(f"{value:.6g}" for value in array[n].ravel())
            body = f"dimensions [0 1 -1 0 0 0 0]; internalField nonuniform List<scalar> {side**2} ({values});"
            write(
                f"{n + 1}/{name}", "volScalarField", body + "boundaryField { defaultFaces { type empty; } }"
            )

    def read():
        reader = pv.POpenFOAMReader(folder / "system/controlDict")
        reader.cell_to_point_creation = False
        reader.disable_all_patch_arrays()
        reader.enable_patch_array("internalMesh")
        return each_time(reader)

    return folder, read, label_meshes


CASES = {
    "array": (netcdf, zarr, npy, npz, hdf5, matlab),
    "series": (csv, davis, tecplot, vtk, openfoam),
}


def measure(case, shape, clock):
    with tempfile.TemporaryDirectory() as folder:
        path, read, label = case(Path(folder), fields(*shape))
        jobs = (read, lambda: label(read()), lambda: open_field(path, dims=DIMS).load())
        expected, found = jobs[1](), jobs[2]()
        for ours, theirs in zip(found.values(), expected.values(), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        best, rounds, end = np.full(3, np.inf), 0, time.monotonic() + 2
        while rounds < 3 or time.monotonic() < end:
            for n, job in enumerate(jobs):
                start = clock()
                job()
                best[n] = min(best[n], clock() - start)
            rounds += 1
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=[c.__name__ for cases in CASES.values() for c in cases])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cpu-time", action="store_true", help="process time, for a busy machine")
    options = parser.parse_args()
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    print("| Format | Size | Library, ms | Labelled, ms | fullfield, ms | To library | To labelled |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind, cases in CASES.items():
        for case in cases:
            if options.only and case.__name__ not in options.only:
                continue
            if case is openfoam and not shutil.which("blockMesh"):
                print("| openfoam | needs blockMesh | | | | | |")
                continue
            for size in options.sizes:
                clock = time.process_time if options.cpu_time else time.perf_counter
                bare, full, ours = 1e3 * measure(case, SIZES[size][kind], clock)
                figures = f"{bare:.1f} | {full:.1f} | {ours:.1f} | {ours / bare:.2f} | {ours / full:.2f}"
                print(f"| {case.__name__} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
