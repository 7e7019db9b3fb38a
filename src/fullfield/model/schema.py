"""What a model file holds, key by key. docs/model-format.md documents it.

The keys are the format: they stay as they are when the classes change. Each method, and each expert of
`auto`, lists its own in its `to_tree`.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.basis import Basis
from fullfield.field import Clock, Layout
from fullfield.io import store
from fullfield.io.catalog import PathLike
from fullfield.messages import FullfieldError
from fullfield.methods.auto import Auto
from fullfield.methods.correlation import Correlation
from fullfield.methods.protocol import Tree
from fullfield.methods.svdnet import SvdNet
from fullfield.model import format1
from fullfield.model.cases import CaseResults
from fullfield.model.model import Model
from fullfield.model.ranking import ranking_table
from fullfield.model.validation import Validation
from fullfield.reduced.clocks.maps import Synchronisation
from fullfield.sensors import Channels, Probe
from fullfield.sensors.means import RegionMean

# What a damaged file makes the libraries beneath, or our own lookups, raise.
DAMAGE = OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError


def load(path: PathLike) -> Model:
    """Open a saved model."""
    if not Path(path).exists():
        raise FullfieldError(f"{path} does not exist. Give the model that `fullfield fit` wrote.")
    try:
        with store.opened(path) as (attrs, arrays):
            version = int(attrs[store.MARK])
            if version > store.VERSION:
                raise FullfieldError(f"{path} has model format {version}; upgrade fullfield to open it.")
            tree = format1.read(attrs, arrays) if version == 1 else store.read(attrs, arrays)
        parts = layout_from(tree["layout"]), channels_from(tree["channels"]), Basis(tree["basis"])
        if version == 1:
            tree["method"] = format1.migrated_method(tree, *parts)
        return _model_from(tree, *parts)
    except FullfieldError:
        raise
    except DAMAGE as error:
        raise FullfieldError(
            f"{path} is not a fullfield model, or is damaged or only partly copied. "
            "Copy it again, or give the file that `fullfield fit` wrote."
        ) from error


def to_tree(model: Model) -> Tree:
    channels, checked = model.sensors, model.validation
    return {
        "layout": _layout_tree(model.layout),
        "channels": {
            "names": channels.names,
            "sensors": channels.sensors,
            "variable": channels.variable,
            "positions": channels.positions,
            "noise": channels.noise,
            "points": channels.probe.points,
            "shares": channels.probe.shares,
            "parameters": list(channels.parameters.items()),
            "means": [
                {"name": name, "variable": v, "region": region, "points": points, "shares": shares}
                for name, (v, region, points, shares) in channels.means.items()
            ],
        },
        "basis": model.basis.packed,
        "step": model.step,
        "correlation": model.correlation and model.correlation.to_tree(),
        "method": {"name": model.method.name} | model.method.to_tree(),
        "validation": {
            "kind": checked.kind,
            "estimators": checked.estimators,
            "sums": checked.sums,
            "snapshots": checked.snapshots,
            "times": checked.times,
            "history": checked.history,
            "coverage": checked.coverage,
            "spectrum": checked.spectrum,
            "experts": checked.experts,
            "seconds": checked.seconds,
            "test": checked.test,
            "cases": checked.cases and checked.cases.to_tree(),
            "calibrated": checked.calibrated,
            "ranking": None if checked.ranking is None else checked.ranking.to_dict("list"),
            "clocks": checked.clocks and checked.clocks.to_tree(),
        },
    }


def _model_from(tree: Tree, layout: Layout, channels: Channels, basis: Basis) -> Model:
    own, checked = tree["method"], tree["validation"]
    method = (
        SvdNet.from_tree(own, layout, channels)
        if own["name"] == SvdNet.name
        else Auto.from_tree(own, layout, channels, basis)
    )
    validation = Validation(
        kind=checked["kind"],
        variables=layout.variables,
        estimators=tuple(checked["estimators"]),
        sums=checked["sums"],
        snapshots=checked["snapshots"],
        times=checked["times"],
        history=checked["history"],
        coverage=checked["coverage"],
        spectrum=checked["spectrum"],
        experts=checked["experts"],
        seconds=checked["seconds"],
        test=checked["test"],
        cases=CaseResults.from_tree(checked["cases"]) if checked.get("cases") else None,
        calibrated=checked.get("calibrated", ""),
        ranking=ranking_table(**checked["ranking"]) if checked.get("ranking") else None,
        clocks=Synchronisation.from_tree(checked["clocks"]) if checked.get("clocks") else None,
    )
    correlation = Correlation.from_tree(tree["correlation"]) if tree.get("correlation") else None
    return Model(layout, channels, basis, method, tree["step"], validation, correlation)


def channels_from(tree: Tree) -> Channels:
    labels = tuple(tree["names"]), tuple(tree["sensors"])
    probe = Probe(tree["points"], tree["shares"])
    parameters = dict(tree.get("parameters", ()))
    means = {
        mean["name"]: RegionMean(mean["variable"], mean["region"], mean["points"], mean["shares"])
        for mean in tree.get("means", ())
    }
    return Channels(*labels, tree["variable"], tree["positions"], tree["noise"], probe, parameters, means)


def _layout_tree(layout: Layout) -> Tree:
    clock = layout.clock
    return {
        "coords": [
            {"name": name, "dims": coord.dims, "values": coord.values, "attrs": _plain(coord.attrs)}
            for name, coord in layout.coords.variables.items()
            if coord.dtype.kind in "fiubU"
        ],
        "dims": layout.dims,
        "shape": layout.shape,
        "axes": layout.axes,
        "variables": layout.variables,
        "attrs": _plain(layout.attrs),
        "time_axis": layout.time_axis,
        "periods": layout.periods,
        "clock": {
            "dim": clock.dim,
            "dated": clock.dated,
            "units": clock.units,
            "calendar": clock.calendar,
            "attrs": _plain(clock.attrs),
        },
    }


def layout_from(tree: Tree) -> Layout:
    clock = tree["clock"]
    return Layout(
        coords=xr.Dataset(coords={c["name"]: (c["dims"], c["values"], c["attrs"]) for c in tree["coords"]}),
        dims=tuple(tree["dims"]),
        shape=tuple(tree["shape"]),
        axes=tuple(tree["axes"]),
        variables=tuple(tree["variables"]),
        attrs=tree["attrs"],
        clock=Clock(clock["dim"], clock["dated"], clock["units"], clock["calendar"], clock["attrs"]),
        time_axis=tree["time_axis"],
        periods=tree["periods"],
    )


def _plain(attrs: Any) -> Any:
    """The user's attributes with lists for arrays, so that no name of theirs becomes one in the file."""
    return json.loads(json.dumps(attrs, default=lambda item: np.asarray(item).tolist()))
