"""How long reading a field, or a table of readings, takes against the library that reads the same files.

    python benchmarks/reading.py [--only NAME ...] [--sizes small large] [--cpu-time]

The library's time is given twice: for its bare arrays, and for the least further work that gives a
labelled result (an xarray Dataset; for a mesh, its cell centres and volumes too). Files are in the
page cache, imports are not timed, and each figure is the best of several alternating runs.
"""

import argparse
import logging
import shutil
import subprocess
import sys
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
from fullfield.io.tables.readings import read_readings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import solver_files

# Snapshots and points along a side, for arrays and for formats with a file to each snapshot.
SIZES = {
    "small": {"array": (20, 64), "series": (10, 64), "table": (2, 64)},
    "large": {"array": (100, 512), "series": (40, 400), "table": (2, 1000)},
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


def scales(folder, arrays):
    path, read, label = hdf5(folder, arrays)
    with h5py.File(path, "a") as file:
        for axis, dim in enumerate(DIMS):
            file.create_dataset(dim, data=np.arange(float(arrays["u"].shape[axis]))).make_scale(dim)
            for name in arrays:
                file[name].dims[axis].attach_scale(file[dim])
    return path, read, lambda found: label({name: found[name] for name in arrays})


def pivlab(folder, arrays):
    count, side, _ = arrays["u"].shape
    y, x = np.mgrid[:side, :side] * 0.25
    stacks = {"x": [x] * count, "y": [y] * count, "typevector_original": [np.ones_like(x)] * count}
    stacks |= {f"{name}_original": array for name, array in arrays.items()}
    cells = {name: np.empty((count, 1), object) for name in stacks}
    for name, frames in stacks.items():
        for n, frame in enumerate(frames):
            cells[name][n, 0] = frame
    savemat(path := folder / "a.mat", cells)

    def label(found):
        good = np.stack(found["typevector_original"][:, 0]) == 1
        return labelled({k: np.where(good, np.stack(found[f"{k}_original"][:, 0]), np.nan) for k in arrays})

    return path, lambda: loadmat(path), label


def comsol(folder, arrays):
    count, side, _ = arrays["u"].shape
    y, x = np.mgrid[:side, :side] * 0.25
    columns = {f"{name} (m/s) @ t={n}": a[n].ravel() for n in range(count) for name, a in arrays.items()}
    table = pd.DataFrame({"% x": x.ravel(), "y": y.ravel(), **columns})
    table.to_csv(path := folder / "a.csv", index=False, float_format="%.6g")

    def label(found):
        return labelled({k: found.filter(like=f"{k} (").to_numpy().T.reshape(-1, side, side) for k in arrays})

    return path, lambda: pd.read_csv(path), label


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


def leaf(data):
    """The block with the first field."""
    blocks = data.recursive_iterator() if isinstance(data, pv.MultiBlock) else [data]
    return next(block for block in blocks if block is not None and "u" in block.array_names)


def each_time(reader):
    meshes = []
    for step in reader.time_values:
        reader.set_active_time_value(step)
        meshes.append(leaf(reader.read()).copy(deep=False))
    return meshes


def label_meshes(meshes):
    ds = labelled(
        {name: [mesh[name] for mesh in meshes] for name in "uv" if name in meshes[0].array_names},
        ("time", "point"),
    )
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


def stepped(write, name, folder, arrays):
    path = write(folder / name, [float(n) for n in range(len(arrays["u"]))], arrays)

    def read():
        reader, meshes = pv.get_reader(path).reader, []
        for step in range(len(arrays["u"])):
            reader.UpdateTimeStep(step)
            meshes.append(leaf(pv.wrap(reader.GetOutputDataObject(0))).copy(deep=False))
        return meshes

    return path, read, label_meshes


def xdmf(folder, arrays):
    return stepped(solver_files.write_xdmf, "a.xdmf", folder, arrays)


def cgns(folder, arrays):
    return stepped(solver_files.write_cgns, "a.cgns", folder, arrays)


def exodus(folder, arrays):
    return stepped(solver_files.write_with_vtk, "a.exo", folder, arrays)


def vtkhdf(folder, arrays):
    return stepped(solver_files.write_with_vtk, "a.vtkhdf", folder, arrays)


def fluent(folder, arrays):
    """Beneath it: VTK for the mesh, once, and h5py for the data."""
    path = solver_files.write_fluent(folder / "a.cas.h5", range(len(arrays["u"])), arrays)

    def read():
        grid, meshes = pv.read(path)[0], []
        for data in sorted(folder.glob("*.dat.h5")):
            meshes.append(grid.copy(deep=False))
            with h5py.File(data) as file:
                meshes[-1].cell_data.update({k: file[f"results/1/phase-1/cells/{k}/1"][()] for k in arrays})
        return meshes

    return path, read, label_meshes


def nek5000(folder, arrays):
    """Elements of 8 × 8 points, set apart so that none are shared. VTK reads this form correctly."""
    count, side, _ = arrays["u"].shape
    elements = side**2 // 64
    y, x = np.mgrid[0:0.9:8j, 0:0.9:8j]
    mesh = [[x + n % (side // 8), y + n // (side // 8)] for n in range(elements)]
    start = np.float32(6.54321).tobytes() + np.arange(1, elements + 1, dtype=np.int32).tobytes()
    for n in range(count):
        header = f"#std 4  8  8  1 {elements:10} {elements:10} {n:20.13E} {n:9} {0:6} {1:6} {'X' * (n == 0)}U"
        velocity = np.stack([array[n].reshape(elements, 64) for array in arrays.values()], 1)
        body = b"".join(np.float32(block).tobytes() for block in [mesh] * (n == 0) + [velocity])
        (folder / f"a0.f{n + 1:05}").write_bytes(header.ljust(132).encode() + start + body)
    (path := folder / "a.nek5000").write_text(
        f"filetemplate: a%01d.f%05d\nfirsttimestep: 1\nnumtimesteps: {count}\n"
    )

    def read():
        reader, meshes = pv.Nek5000Reader(path), []
        for step in reader.time_values:
            reader.set_active_time_value(step)
            meshes.append(reader.read().copy(deep=False))
            meshes[-1]["u"], meshes[-1]["v"] = meshes[-1]["Velocity"].T[:2]
        return meshes

    def label(meshes):
        meshes[0].clean().compute_cell_sizes()
        return labelled({name: [mesh[name] for mesh in meshes] for name in arrays}, ("time", "point"))

    return path, read, label


def log_of(arrays):
    table = pd.DataFrame(
        {f"{name}{n}": a.ravel() for name, array in arrays.items() for n, a in enumerate(array)}
    )
    return table.assign(time=np.arange(len(table)) / 8)


def by_time(table):
    return table.set_index("time")


def report(folder, arrays):
    table = log_of(arrays).round(6)
    header = '"a"\n"Time Step" "u0 etc.."\n("Time Step" "' + '" "'.join(table) + '")\n'
    (path := folder / "a.out").write_text(header + table.to_csv(sep=" ", header=False, float_format="%.10g"))
    options = {"sep": " ", "skiprows": 3, "names": list(table)}
    return path, lambda: pd.read_csv(path, **options), by_time


def parquet(folder, arrays):
    log_of(arrays).to_parquet(path := folder / "a.parquet")
    return path, lambda: pd.read_parquet(path), by_time


def tdms(folder, arrays):
    from nptdms import ChannelObject, TdmsFile, TdmsWriter

    with TdmsWriter(path := folder / "a.tdms") as writer:
        writer.write_segment([ChannelObject("rig", name, c.to_numpy()) for name, c in log_of(arrays).items()])
    return path, lambda: TdmsFile.read(path)["rig"].as_dataframe(), by_time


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
    "array": (netcdf, zarr, npy, npz, hdf5, scales, matlab),
    "series": (
        csv,
        davis,
        tecplot,
        comsol,
        pivlab,
        vtk,
        xdmf,
        cgns,
        exodus,
        vtkhdf,
        fluent,
        nek5000,
        openfoam,
    ),
    "table": (report, parquet, tdms),
}


def opened(case, path):
    return read_readings(path) if case in CASES["table"] else open_field(path, dims=DIMS).load()


def measure(case, shape, clock):
    with tempfile.TemporaryDirectory() as folder:
        path, read, label = case(Path(folder), fields(*shape))
        jobs = (read, lambda: label(read()), lambda: opened(case, path))
        expected, found = jobs[1](), jobs[2]()
        for (_, ours), (_, theirs) in zip(found.items(), expected.items(), strict=False):
            np.testing.assert_array_equal(np.ravel(ours), np.ravel(theirs))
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
