"""Fitting `auto`: each step adds some settings to a `Design`, from how it has done on the folds so far."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fullfield.messages import listing, note
from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.design import Design, Learner, learnt
from fullfield.methods.auto.experts import EXPERTS
from fullfield.methods.auto.experts.dynamics import Smoother
from fullfield.methods.auto.experts.family import Family
from fullfield.methods.auto.experts.protocol import Contest
from fullfield.methods.auto.family.reading import Reader
from fullfield.methods.auto.intensity import learn_intensities
from fullfield.methods.auto.limits import Limits, Statistics
from fullfield.methods.auto.method import Auto
from fullfield.methods.auto.networks.choosing import Budget, with_network
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.validation import FoldRun, Outcome
from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY
from fullfield.reduced.cases import Cases, Dependence
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.training import Fold, Training
from fullfield.threads import each

INVOLVED = 0.2  # a parameter's part in a direction, for a note to name it
MOST_UNEXPLAINED = 0.5  # of the energy: parameters that leave more are no better than any other channels


@dataclass(frozen=True)
class HeldOut:
    """What the folds' models made of the sample, as (row, variable, point) in the data's units."""

    runs: list[FoldRun]
    rows: np.ndarray
    estimates: dict[Mode, np.ndarray]
    std: np.ndarray  # of the two-sided estimate
    unexplained: float  # the share of the energy that the causal estimate misses
    parameters: np.ndarray  # (row, 2, parameter): their values and std
    without_network: np.ndarray | None = None  # the two-sided estimate, if the model has one

    @property
    def folds(self) -> list[Fold]:
        return [run.fold for run in self.runs]


def fit(
    data: Training,
    budget: Budget,
    without: tuple[str, ...] = (),
    cases: Cases | None = None,
) -> tuple[Auto, HeldOut]:
    """The model is of scaled readings and the survey's points, until `Auto.for_service`."""
    if cases is None:
        design, held_out = _of_experts(data, budget, without)
    elif dependence := _steady_dependence(data, cases, without):
        design, held_out = _of_family(data, dependence)
    else:
        in_use = len(data.channels) - len(cases.units) + cases.known
        design, held_out = _of_experts(data.with_channels(np.arange(in_use)), budget, without)
        reader, by_run = Reader.learn(design.data, cases)
        design, held_out = (
            replace(design, reader=reader),
            replace(held_out, parameters=by_run[data.runs[held_out.rows]]),
        )
    return design.build(design.data.whole), held_out


def _steady_dependence(data: Training, cases: Cases, without: tuple[str, ...]) -> Dependence | None:
    """None if the family expert is not to serve."""
    alone = data.channels.is_parameter.all()
    if np.isfinite(data.step) or (Family.name in without and not alone):
        return None
    dependence = Dependence.learn(cases.values, data.run_scores)
    if (axes := dependence.space.blind_spots.unexplored[0]).size and len(cases.values) > 2 * len(cases.units):
        names = np.array(list(cases.units))[(abs(axes) > INVOLVED).any(1)]
        note(f"{listing(names)} move together in the runs, so the model cannot tell what each does alone.")
    if dependence.unexplained > MOST_UNEXPLAINED and not alone:
        note("The parameters foretell little of the runs, so the model goes mostly by its sensors.")
        return None
    return dependence


def _of_family(data: Training, dependence: Dependence) -> tuple[Design, HeldOut]:
    design = Design.of_filter(data, Evolution())
    design = _with_limits(design, [FoldRun.of(design, fold) for fold in data.folds])
    design = replace(
        design,
        limits=design.limits.for_family(),
        learners={Smoother.name: lambda fold: Smoother(), Family.name: partial(Family.learn, dependence)},
        stacks={mode: replace(stack, weights={Family.name: 1.0}) for mode, stack in design.stacks.items()},
    )
    design, held_out = _with_calibration(design, data.folds, tuple(Mode))
    # A few dozen runs that happen to be easy are no reason to narrow what the process itself expects.
    stacks = {
        mode: stack.calibrated(Calibration.uniform(stack.calibration.factors.clip(1)))
        for mode, stack in design.stacks.items()
    }
    return replace(design, stacks=stacks), held_out


def _of_experts(data: Training, budget: Budget, without: tuple[str, ...]) -> tuple[Design, HeldOut]:
    """The whole order of a fit."""
    evolution = Evolution() if Smoother.name in without else Evolution.tuned(data)
    design = Design.of_filter(data, evolution)
    runs = each(partial(FoldRun.of, design), data.folds, data.is_large)
    design = _with_limits(design, runs)
    design = _with_experts(design, runs, without)
    design, held_out = _with_calibration(design, data.folds, tuple(Mode))
    if neural := with_network(design, held_out.unexplained, budget, without):
        plain = FoldRun.of(design, data.lean_fold).outcome(Mode.TWO_SIDED).estimate
        modes = tuple(mode for mode, stack in neural.stacks.items() if stack.network)
        design, held_out = _with_calibration(neural, [data.lean_fold], modes)
        held_out = replace(held_out, without_network=plain)
    return design, held_out


def _with_limits(design: Design, runs: list[FoldRun]) -> Design:
    """Learn from the held-out rows what healthy readings look like."""
    data, rows = design.data, [row for run in runs for row in run.rows]
    statistics = Statistics(*map(np.array, zip(*(row.statistics for row in rows), strict=True)))
    longest_run = max(np.ptp(data.times[data.runs == run]) for run in np.unique(data.runs))
    intensities = learn_intensities(data.whole.record, longest_run)
    return replace(
        design, limits=Limits.learn(statistics, data.readings, data.whole.domain.group, intensities)
    )


def _with_experts(design: Design, runs: list[FoldRun], without: tuple[str, ...]) -> Design:
    """Tune each expert in turn, then weigh them by their held-out errors."""
    data, learners = design.data, dict[str, Learner]()
    errors: dict[Mode, dict[str, np.ndarray]] = {mode: {} for mode in Mode}
    of_the_mean = _energy(data.folds)

    def rival(mode: Mode) -> float:
        return min((float(error @ error) for error in errors[mode].values()), default=np.inf) / of_the_mean

    for kind in EXPERTS:
        # The filter's expert always takes part; left out, it has no dynamics.
        if kind.name in without and kind is not Smoother:
            continue
        if learner := kind.tune(Contest(data, rival(Mode.TWO_SIDED), rival(Mode.CAUSAL), without)):
            learners[kind.name] = learner
            by_fold = each(partial(_errors, learner), runs, data.is_large)
            for mode in Mode:
                errors[mode][kind.name] = np.concatenate([found[mode] for found in by_fold], dtype=float)

    stacks = {mode: replace(stack, weights=_weights(errors[mode])) for mode, stack in design.stacks.items()}
    needed = {Smoother.name}.union(*(stack.weights for stack in stacks.values()))
    return replace(
        design, stacks=stacks, learners={name: learners[name] for name in learners if name in needed}
    )


def _errors(learner: Learner, run: FoldRun) -> dict[Mode, np.ndarray]:
    return {mode: run.errors(learnt(learner, run.fold), mode) for mode in Mode}


def _weights(errors: dict[str, np.ndarray]) -> dict[str, float]:
    gram = np.array([[one @ other for other in errors.values()] for one in errors.values()])
    weights = holdout.stacking_weights(gram).tolist()
    return {name: weight for name, weight in zip(errors, weights, strict=True) if weight}


def _with_calibration(design: Design, folds: list[Fold], modes: tuple[Mode, ...]) -> tuple[Design, HeldOut]:
    """Run the design on the folds, alarms and all. Its errors are printed, and scale those modes' bands."""
    data, sample = design.data, design.data.whole.region
    runs = each(partial(FoldRun.of, design), folds, data.is_large)
    by_fold = each(lambda run: {mode: run.outcome(mode) for mode in Mode}, runs, data.is_large)
    rows = np.concatenate([fold.scored for fold in folds])
    order = np.argsort(rows)
    truth = data.truth[rows[order]]

    stacks, outcomes = dict(design.stacks), {}
    for mode in Mode:
        columns = zip(*(found[mode] for found in by_fold), strict=True)
        outcomes[mode] = Outcome(*(np.concatenate(column)[order] for column in columns))
    for mode in modes:
        estimate, variance, strain, *_ = outcomes[mode]
        squares = np.square((estimate - truth) / sample.units)
        # A network and the family expert know their error at each place better than a few rows can show it.
        by_place = not (stacks[mode].network or Family.name in design.learners)
        calibration = Calibration.learn(squares, variance, strain, sample, by_place)
        stacks[mode] = stacks[mode].calibrated(calibration)

    variance = outcomes[Mode.TWO_SIDED].variance * stacks[Mode.TWO_SIDED].last_calibration.at(sample)
    estimates = {mode: outcome.estimate for mode, outcome in outcomes.items()}
    missed = sum(fold.miss(found[Mode.CAUSAL].estimate) for fold, found in zip(folds, by_fold, strict=True))
    std, unexplained = np.sqrt(variance) * sample.units, missed / _energy(folds)
    parameters = outcomes[Mode.TWO_SIDED].parameters
    held_out = HeldOut(runs, rows[order], estimates, std, unexplained, parameters)
    return replace(design, stacks=stacks), held_out


def _energy(folds: list[Fold]) -> float:
    """The held-out squared error of the mean field."""
    return sum(fold.miss(fold.region.patch.mean) for fold in folds) + TINY
