"""Migrating a model of format 1 to the tree of format 2. Only data moves: the estimator is today's.

Format 1 mirrors the dataclasses of 0.1.0 as {"kind": class name, "fields": {...}}, and has no checksums.
It has no bounds either, so a migrated model has none.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from fullfield.basis import Basis, Patch
from fullfield.field import Layout
from fullfield.io import store
from fullfield.methods.auto import limits
from fullfield.methods.auto.unresolved import floored
from fullfield.methods.protocol import Tree
from fullfield.reduced.covariance import LEAST_VARIANCE, Kernel, Sites
from fullfield.reduced.domain import Domain, units_of
from fullfield.sensors import Channels

EXPERTS = "dynamics", "window", "local", "periodic", "mean"  # the order of its weights
USERS_OWN = "attrs", "periods", "experts"  # plain dictionaries, whose keys may be anything
HIGHEST_SPIKE = 15  # its limit on a score stopped here, however heavy the tails were
HEAVY_TAILS = 10  # times the usual limits, for such a model
LONGEST_HOLD = 60  # steps; it did not record how long healthy channels rest, as at a bound
USUAL_RANGE = 1.2  # its `usual_error` included this margin
POWER_MARGIN, POWER_ROWS = 1.5, 3  # it allowed so many times the highest mean power of so many rows


def read(attrs: dict[str, Any], arrays: Any) -> Tree:
    """The tree of format 2, but with the method as format 1 has it."""
    old = _unpack(json.loads(attrs["tree"]), "model", arrays, {})
    layout, channels = old["layout"], old["sensors"]
    coords = [
        dict(zip(("name", "dims", "values", "attrs"), coord, strict=True)) for coord in layout["coords"]
    ]
    return {
        "layout": layout | {"coords": coords},
        "channels": channels | channels["probe"],
        "basis": old["basis"]["rows"],
        "step": old["step"],
        "method": old["method"],
        "validation": old["validation"],
    }


def _unpack(node: Any, name: str, arrays: Any, seen: dict[str, Any]) -> Any:
    if name.endswith("layout.coords"):
        return [[key, dims, _unpack(values, key, arrays, seen), attrs] for key, dims, values, attrs in node]
    if isinstance(node, list):
        return [_unpack(item, f"{name}.{index}", arrays, seen) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    if "same_as" in node:
        return seen[node["same_as"]]
    if "array" in node:
        return store.loaded(arrays[node["array"]], name.endswith("basis.rows"))
    if "values" in node:
        return np.array(node["values"], node["dtype"]).reshape(node["shape"])
    seen[name] = {
        key: item if key in USERS_OWN else _unpack(item, f"{name}.{key}", arrays, seen)
        for key, item in node["fields"].items()
    }
    return seen[name]


def migrated_method(tree: Tree, layout: Layout, channels: Channels, basis: Basis) -> Tree:
    old = tree["method"]
    if "lattice" in old:
        # The misfit was not saved. The readings' fluctuation, noise included, makes this a generous one.
        error = np.sqrt(np.nanmean(np.square(old["error"]), 1))
        added = {"misfit": np.hypot(old["spread"]["unit"], error[channels.variable]), "tuned": ""}
        return {"name": "svdnet", **old, **old["lattice"], "readings": old["spread"], **added}
    system, decoder = old["system"], old["decoder"]
    scales, count = decoder["scales"], len(channels)
    domain = Domain(
        layout, basis, channels, scales, scales > 0, system["shares"], system["operator"], np.zeros(count)
    )
    seen, variable = domain.at_channels, channels.variable[domain.placed]
    units = units_of(scales, variable, seen.mean, seen.spread)

    # Channels of a constant variable were ignored; now they can overrule it.
    gain, total = system["gain"].copy(), system["noise"].copy()
    constant = ~domain.informative
    gain[constant] = 1 / units[channels.variable[constant]]
    total[constant] = 1
    domain = replace(domain, units=units)
    stated = np.square(np.nan_to_num(channels.noise) * gain)
    noise = np.where(constant, stated, np.minimum(_measurement_noise(decoder["local"], domain, total), total))

    stacks = {key: _stack(old[key], decoder, domain) for key in ("two_sided", "causal")}
    experts = _experts(old, domain)
    used = {"dynamics", *stacks["two_sided"]["weights"], *stacks["causal"]["weights"]}
    return {
        "name": "auto",
        "units": units,
        "varying": domain.varying,
        "shares": system["shares"],
        "bounds": np.tile([-np.inf, np.inf], (len(units), 1)),
        "channels": {
            "offset": system["offset"],
            "gain": gain,
            "operator": system["operator"],
            "noise": noise,
        },
        "dynamics": {
            "transition": system["dynamics"]["transition"],
            "offset": system["dynamics"]["offset"],
            "process_noise": system["dynamics"]["noise"],
            "step": system["step"],
            "unresolved": floored(np.where(constant, total, total - noise), domain),
            "white_share": 1.0,
            "correlation_lengths": np.ones(len(layout.axes)),
            "truncation": decoder["truncation"],
        },
        "limits": _limits(system, len(units) + 1) | {"intensities": [_intensity(system, domain)]},
        "experts": {name: expert for name, expert in experts.items() if name in used},
        "stacks": stacks,
    }


def _kernel(local: Tree) -> Kernel:
    return Kernel(np.ones(1), shift=local["kernel"].get("shift", 0)).with_logarithms(
        local["kernel"]["settings"]
    )


def _measurement_noise(local: Tree | None, domain: Domain, total: np.ndarray) -> np.ndarray:
    """Format 1 kept the sensors' own noise only inside the local expert's precision; the rest is `total`."""
    noise = np.where(domain.channels.placed, total, 0)
    if local:
        old, patch = local["sensors"], Patch(local["sensors"]["rows"])
        modes = np.concatenate([patch.modes[None], old["beside"]], dtype=np.float32)
        kernel = _kernel(local)
        factors = kernel.factors(Sites(modes, patch.remainder, old["positions"], old["variable"]), domain)
        prior = factors.variance
        found = np.linalg.inv(local["precision"]).diagonal() - prior - LEAST_VARIANCE
        noise[local["channels"]] = np.where(found > 1e-4 * prior, found, 0)  # else it is rounding
    return noise


def _experts(old: Tree, domain: Domain) -> Tree:
    decoder, outlook = old["decoder"], old["outlook"]
    if outlook:
        past = {"times": outlook["past"]["times"], "coefficients": outlook["past"]["values"]}
        outlook = past | {"sizes": outlook["sizes"], "step": outlook["step"], "penalty": outlook["ridge"]}
    experts: Tree = {"dynamics": {"outlook": outlook}, "mean": {}}
    windows = [stack["window"] for stack in (old["two_sided"], old["causal"])]
    if any(windows):
        # A mode that gave the window no weight never runs it, so the other mode's can stand in.
        two_sided, causal = (window or next(filter(None, windows)) for window in windows)
        experts["window"] = {"two_sided": _window(two_sided), "causal": _window(causal)}
    if local := decoder["local"]:
        kernel, residual = _kernel(local), float(old["system"]["habits"]["surprise"][1])
        experts["local"] = {
            "taper_lengths": kernel.lengths,
            "leading": kernel.leading,
            "stationary": kernel.stationary,
            "stationary_length": kernel.stationary_length,
            "nugget": kernel.nugget,
            "power": kernel.power,
            "shift": kernel.shift,
            "scale": 1.0,
            "usual_residual": residual,
            "usual_misfit": residual / float(np.mean(1 / local["precision"].diagonal())),
        }
    if periodic := decoder["periodic"]:
        experts["periodic"] = periodic | {
            "axis": [periodic["axis"][key] for key in ("size", "count", "stride")]
        }
    return experts


def _window(old: Tree) -> Tree:
    return old | old["features"] | {"covariance": np.linalg.inv(old["features"]["precision"])}


def _stack(old: Tree, decoder: Tree, domain: Domain) -> Tree:
    """The window and the mean had variances of their own. They share the filter's, so the factors change."""
    weights = dict(zip(EXPERTS, old["weights"].tolist(), strict=True))
    filters = old["usual_error"] / USUAL_RANGE
    windows = domain.shares @ np.square(old["rotation"]) @ old["window_variance"]
    outside = 1 - domain.shares.sum() + decoder["truncation"].mean()
    now = filters + outside
    before = now + weights["window"] * (windows - filters) + weights["mean"] * (domain.shares.sum() - filters)
    # Its validation could credit the window with what lies outside the basis, which no such expert can know.
    least = outside / now if weights["window"] and not weights["local"] + weights["periodic"] else 0
    factors = np.where(domain.varying, np.maximum(old["calibration"] * before / now, least), 1)
    return {
        "weights": {name: weight for name, weight in weights.items() if weight},
        "calibration": {
            "factors": factors,
            "points": np.zeros(0, int),
            "pattern": np.zeros((len(factors), 0)),
            "strain": 1.0,
        },
    }


def _limits(system: Tree, groups: int) -> Tree:
    old, count = system["limits"], len(system["noise"])
    tails = HEAVY_TAILS if old["spike"] >= HIGHEST_SPIKE else 1
    return {
        "score": np.full(count, old["spike"] * tails),
        "reading": np.full(count, old["spike"]),
        "energy": np.full(count, max(old["scatter"], old["bias"] ** 2) * tails**2),
        "misfit": np.full(groups + 1, limits.LEAST_MISFIT * system["usual"] * tails**2),
        "hold": np.full(count, float(LONGEST_HOLD)),
        "movement": old["movement"],
    }


def _intensity(system: Tree, domain: Domain) -> Tree:
    usual = (np.square(domain.operator).sum(1) + system["noise"]) * domain.informative
    highest = np.log(POWER_MARGIN * system["habits"]["amplitude"] / usual.mean())
    in_sequence = system["dynamics"]["transition"].any()
    memory = POWER_ROWS if in_sequence else 1
    return {
        "lag": 0,
        "usual": usual,
        "memory": memory,
        "interval": system["step"],
        "lowest": -np.inf,
        "highest": highest,
    }
