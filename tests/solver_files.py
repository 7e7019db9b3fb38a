"""Writers of small XDMF, CGNS, Exodus, VTKHDF and Fluent files, which the benchmarks use too.

Each takes a path, the times, and a (time, y, x) array of cell values for each field, on unit squares.
"""

import h5py
import numpy as np


def squares(shape):
    """The (node, 2) positions and (cell, 4) corners of a grid of cells."""
    index = np.arange((shape[0] + 1) * (shape[1] + 1)).reshape(shape[0] + 1, -1)
    corners = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], -1).reshape(-1, 4)
    return np.stack(np.divmod(index.ravel(), shape[1] + 1)[::-1], -1).astype(float), corners


def shape_of(fields):
    return next(iter(fields.values())).shape[1:]


def write_xdmf(path, times, fields):
    """As FEniCSx does: the mesh on its own, then a collection for each function that refers to it."""
    nodes, corners = squares(shape_of(fields))

    def item(name, values, kind="Float"):
        store[name] = values
        size = " ".join(map(str, values.shape))
        place = f"{path.stem}.h5:/{name}"
        return (
            f'<DataItem Dimensions="{size}" NumberType="{kind}" Precision="8" Format="HDF">{place}</DataItem>'
        )

    with h5py.File(path.with_suffix(".h5"), "w") as store:
        text = '<Grid Name="mesh" GridType="Uniform">'
        text += f'<Topology TopologyType="Quadrilateral" NumberOfElements="{len(corners)}">'
        text += (
            f'{item("cells", corners, "Int")}</Topology><Geometry GeometryType="XY">{item("nodes", nodes)}'
        )
        text += "</Geometry></Grid>"
        mesh = "/Xdmf/Domain/Grid[@GridType='Uniform'][1]/*[self::Topology or self::Geometry]"
        for name, values in fields.items():
            text += f'<Grid Name="{name}" GridType="Collection" CollectionType="Temporal">'
            for n, time in enumerate(times):
                text += f'<Grid Name="{name}" GridType="Uniform"><xi:include xpointer="xpointer({mesh})"/>'
                text += (
                    f'<Time Value="{time}"/><Attribute Name="{name}" AttributeType="Scalar" Center="Cell">'
                )
                text += item(f"{name}/{n}", values[n].reshape(-1, 1)) + "</Attribute></Grid>"
            text += "</Grid>"
    start = '<?xml version="1.0"?><Xdmf Version="3.0" xmlns:xi="http://www.w3.org/2001/XInclude">'
    path.write_text(f"{start}<Domain>{text}</Domain></Xdmf>")
    return path


def write_with_vtk(path, times, fields):
    """Exodus or VTKHDF, by VTK's own writers."""
    import pyvista as pv
    from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
    from vtkmodules.vtkIOExodus import vtkExodusIIWriter
    from vtkmodules.vtkIOHDF import vtkHDFWriter

    nodes, corners = squares(shape_of(fields))
    grid = pv.UnstructuredGrid({pv.CellType.QUAD: corners}, np.pad(nodes, ((0, 0), (0, 1))))

    class Series(VTKPythonAlgorithmBase):
        def RequestInformation(self, request, inputs, outputs):
            outputs.GetInformationObject(0).Set(Pipeline.TIME_STEPS(), list(times), len(times))
            outputs.GetInformationObject(0).Set(Pipeline.TIME_RANGE(), [times[0], times[-1]], 2)
            return 1

        def RequestData(self, request, inputs, outputs):
            info = outputs.GetInformationObject(0)
            step = int(np.argmin(abs(np.array(times) - info.Get(Pipeline.UPDATE_TIME_STEP()))))
            grid.cell_data.update({name: values[step].ravel() for name, values in fields.items()})
            output = info.Get(grid.DATA_OBJECT())
            output.DeepCopy(grid)
            output.GetInformation().Set(grid.DATA_TIME_STEP(), times[step])
            return 1

    source = Series(nInputPorts=0, outputType="vtkUnstructuredGrid")
    writer = vtkExodusIIWriter() if path.suffix == ".exo" else vtkHDFWriter()
    writer.SetInputConnection(source.GetOutputPort())
    writer.SetFileName(str(path))
    writer.SetWriteAllTimeSteps(True)
    writer.Write()
    return path


def write_cgns(path, times, fields):
    """One structured zone, by the standard's mapping to HDF5."""

    def node(parent, name, label, values=None):
        group = parent.create_group(name, track_order=True)
        values = np.frombuffer(values.encode(), np.int8) if isinstance(values, str) else values
        kinds = {"int8": "C1", "int32": "I4", "float32": "R4", "float64": "R8"}
        kind = "MT" if values is None else kinds[values.dtype.name]
        group.attrs.update(
            name=np.array(name, "S33"), label=np.array(label, "S33"), type=np.array(kind, "S3")
        )
        group.attrs["flags"] = np.int32([1])
        if values is not None:
            group[" data"] = values
        return group

    rows, columns = shape_of(fields)
    with h5py.File(path, "w", track_order=True) as file:
        file.attrs.update(name=np.array("HDF5 MotherNode", "S33"), type=np.array("MT", "S3"))
        file.attrs["label"] = np.array("Root Node of HDF5 File", "S33")
        file[" format"] = np.frombuffer(b"IEEE_LITTLE_32\0", np.int8)
        node(file, "CGNSLibraryVersion", "CGNSLibraryVersion_t", np.float32([3.3]))
        base = node(file, "Base", "CGNSBase_t", np.int32([2, 2]))
        steps = node(base, "Steps", "BaseIterativeData_t", np.int32([len(times)]))
        node(steps, "TimeValues", "DataArray_t", np.array(times, float))
        zone = node(base, "Zone", "Zone_t", np.int32([[columns + 1, rows + 1], [columns, rows], [0, 0]]))
        node(zone, "ZoneType", "ZoneType_t", "Structured")
        grid = node(zone, "GridCoordinates", "GridCoordinates_t")
        for axis, values in zip("YX", np.mgrid[: rows + 1, : columns + 1], strict=True):
            node(grid, f"Coordinate{axis}", "DataArray_t", values.astype(float))
        names = [f"Solution{n}" for n in range(len(times))]
        pointers = np.frombuffer("".join(name.ljust(32) for name in names).encode(), np.int8).reshape(-1, 32)
        node(node(zone, "Pointers", "ZoneIterativeData_t"), "FlowSolutionPointers", "DataArray_t", pointers)
        for n, name in enumerate(names):
            solution = node(zone, name, "FlowSolution_t")
            node(solution, "GridLocation", "GridLocation_t", "CellCenter")
            for field, values in fields.items():
                node(solution, field, "DataArray_t", values[n])
    return path


def write_fluent(path, times, fields):
    """A case file, and a data file for each time, as autosave names them."""
    nodes, corners = squares(shape_of(fields))
    edges = np.stack([corners, np.roll(corners, -1, 1)], -1).reshape(-1, 2)
    _, first, face = np.unique(np.sort(edges), axis=0, return_index=True, return_inverse=True)
    second = np.setdiff1d(np.arange(len(edges)), first)
    beyond = np.zeros(len(first), int)
    beyond[face.ravel()[second]] = second // 4 + 1

    def section(parent, name, values, count):
        item = parent.create_group(name) if values is None else parent.create_dataset(name, data=values)
        item.attrs.update(minId=[1], maxId=[count])
        item.parent.attrs["nSections"] = [1]
        return item

    with h5py.File(path, "w") as file:
        file.create_group("settings")
        mesh = file.create_group("meshes/1")
        mesh.attrs["dimension"] = [2]
        for kind, count in {"node": len(nodes), "cell": len(corners), "face": len(first)}.items():
            mesh.attrs.update({f"{kind}Offset": [0], f"{kind}Count": [count]})
            zones = mesh.create_group(f"{kind}s/zoneTopology")
            zones.attrs["nZones"] = [1]
            facts = {"minId": 1, "maxId": count, "id": 1, "dimension": 2, "cellType": 3, "zoneType": 2}
            facts |= {"faceType": 2, "childZoneId": 0, "shadowZoneId": 0, "flags": 0}
            zones.update(
                {name: [value] for name, value in facts.items()} | {"name": np.array([b"fluid;"], "S8")}
            )
        section(mesh, "nodes/coords/1", nodes, len(nodes))
        links = section(mesh, "faces/nodes/1", None, len(first))
        links.update({"nnodes": np.full(len(first), 2), "nodes": edges[first].ravel() + 1})
        section(mesh, "faces/c0/1", first // 4 + 1, len(first))
        section(mesh, "faces/c1/1", beyond, len(first))
    for n, time in enumerate(times):
        with h5py.File(path.with_name(path.name.replace(".cas", f"-{n:05}.dat")), "w") as file:
            file["settings/Data Variables"] = np.array(
                [f"(37 ((time-step {n}) (flow-time {time})))".encode()]
            )
            cells = file.create_group("results/1/phase-1/cells")
            file["results/1/phase-1/faces/fields"] = np.array([b""], "S8")
            cells["fields"] = np.array(["".join(f"{name};" for name in fields).encode()], "S80")
            for name, values in fields.items():
                section(cells, f"{name}/1", values[n].ravel(), len(corners))
    return path
