"""The fault detector: deciding, row by row, which readings the estimate follows.

A reading that disagrees with its prediction has three explanations.

1. Noise, or a change that affects most channels. Then it does not stand out from the others, and `adaptation`
   raises a level instead.
2. Something real near its sensor. Then the neighbours are likely to deviate the same way.
3. A fault. Then they are not.

The likelier of the last two decides whether the estimate follows the reading. If it does not, the reading is
set aside, but the band around its sensor still reaches it; see `blend`.
"""

from collections.abc import Callable

import numpy as np

from fullfield.methods.auto.limits import LEAST_SCORE, Limits
from fullfield.methods.auto.residuals import Residuals
from fullfield.numerics import kernels
from fullfield.reduced.domain import Domain

MEMORY = 16  # steps in a channel's running mean square; a fault that has ended is forgotten in about as many
MOST_FAULTY = 1 / 3  # of the channels in one row: the rest must be a clear majority
FEW_ROWS = 2  # times the limit on the energy, for a mean over as few as 4 rows: it scatters √(16 / 4) as much
RETURN = 1 / 3  # of the limit on the score, to be taken back: 2 standard deviations, as most healthy readings
MEDIAN_SCORE = 0.675  # of a standard Gaussian, sign apart
FEWEST_FOR_MEDIAN = 3

# The odds of an event against a fault. With these, two neighbours that agree outweigh two that do not, and
# one within a quarter of a pitch outweighs three. One at a whole pitch does not: two may fail together.
PRIOR_ODDS = 0.15  # sensors fail more often than flows leave their training range
NEIGHBOURS = 4
AGREES_BY_CHANCE = 0.03  # the probability that a faulty sensor's neighbour deviates the same way
AGREES_FAR, AGREES_CLOSE = 0.2, 0.9  # the same in an event, from a distant neighbour to one at the same place
# How that probability falls with distance, in sensor pitches. Larger events move many channels, and so
# raise a level; the ones to decide here are narrower than a pitch.
EVENT_SIZE = kernels.Matern(length=0.6)
AGREEING_SCORE = 3  # to agree, a neighbour must deviate by so many standard deviations,
AGREEING_SHARE = 0.2  # and by this share of the suspect's deviation

# The residuals of the row without some channels, and the discrepancy that it then finds at every channel.
Judge = Callable[[np.ndarray], tuple[Residuals, np.ndarray | float]]


class FaultDetector:
    def __init__(
        self, domain: Domain, limits: Limits, trusted: np.ndarray, faulty: np.ndarray | None = None
    ) -> None:
        self.domain, self.suspectable, self.count = domain, ~trusted, len(trusted)
        self.score_limit, self.reading_limit, self.energy_limit = limits.score, limits.reading, limits.energy
        self.negligible = limits.negligible
        # Under this, neither a reading's own score nor its channel's energy can make it a suspect.
        self.calm_score = min(LEAST_SCORE, np.sqrt(self.energy_limit.min()))
        self.aside = np.zeros(self.count, bool) if faulty is None else faulty.copy()
        self.energy = np.where(self.aside, self.score_limit**2, 1)
        self.believed = np.zeros(self.count, bool)  # suspects of the last row that their neighbours backed

    def screen(self, judge: Judge, present: np.ndarray, stuck: np.ndarray) -> Residuals:
        """Set the worst channels aside until the rest agree, then take back all that do not look faulty."""
        aside = (self.aside | stuck) & present
        residuals, discrepancy = judge(aside)
        self.believed = np.zeros(self.count, bool)
        if abs(residuals.scores).max() < self.calm_score and not np.count_nonzero(aside):
            return residuals
        severity = self._severity(residuals, discrepancy)
        # A fault disturbs its neighbours, so the worst goes alone. Doubling keeps the rounds few.
        for batch in 2 ** np.arange(self.count.bit_length()):
            candidates = np.flatnonzero((severity > 1) & ~aside)
            room = int(MOST_FAULTY * present.sum()) - aside.sum()
            if room <= 0 or not len(candidates):
                break
            aside[candidates[np.argsort(-severity[candidates])[: min(batch, room)]]] = True
            residuals, discrepancy = judge(aside)
            severity = self._severity(residuals, discrepancy)
        if not aside.any():
            return residuals
        spread = self._common_spread(residuals, present)
        faulty = aside & (self._severity(residuals, discrepancy, spread) > 1)
        if faulty.any():
            self.believed = self._backed(judge, faulty, present & ~stuck, spread)
            faulty &= ~self.believed
        faulty |= stuck & present
        return residuals if (faulty == aside).all() else judge(faulty)[0]

    def accuse(self, channel: int, energy: float) -> None:
        """Make a suspect of a channel whose mean squared score over the last few rows is `energy`."""
        room = self.aside.sum() < int(MOST_FAULTY * self.count)
        if room and self.suspectable[channel] and energy > FEW_ROWS * self.energy_limit[channel]:
            self.aside[channel] = True
            self.energy = self.energy.copy()
            self.energy[channel] = min(energy, self.score_limit[channel] ** 2)

    def accept(self, residuals: Residuals, present: np.ndarray, steps: float) -> None:
        """`steps`, up to 1, have passed since the last row: faster rows are no fresh evidence."""
        # Clipped, so that one spike does not pass for a lasting fault.
        squares = np.square(np.minimum(abs(residuals.scores[: self.count]), self.score_limit))
        self.energy = self.energy + (squares - self.energy) * present * (steps / MEMORY)
        np.logical_not(residuals.observation.used[: self.count], out=self.aside, where=present)

    def _severity(
        self, residuals: Residuals, discrepancy: np.ndarray | float, spread: np.ndarray | float = 1
    ) -> np.ndarray:
        """For each channel, its worst statistic as a multiple of that statistic's limit."""
        values = residuals.values[: self.count]
        readings = np.nan_to_num(residuals.observation.values[: self.count])
        scores = abs(residuals.scores[: self.count]) / spread
        score_limit = np.where(self.aside, RETURN * self.score_limit, self.score_limit)
        spike = scores / score_limit

        # In an intermittent flow huge scores are usual, but readings far larger than any event are not.
        outsize = np.minimum(abs(readings) / self.reading_limit, scores / LEAST_SCORE)

        energy = self.energy / max(np.median(self.energy), 1)
        # A faulty channel raises its neighbours' energy too, so a new suspect must also disagree now.
        energy = np.where(self.aside, energy, np.minimum(energy, scores**2))
        lasting = np.sqrt(energy / self.energy_limit)

        # A negligible difference makes no suspect, nor does it clear one whose error comes and goes.
        matters = abs(values + discrepancy) > self.negligible
        sudden = np.maximum(spike, outsize) * matters
        lasting *= matters | self.aside
        return np.maximum(sudden, lasting) * self.suspectable

    def _common_spread(self, residuals: Residuals, present: np.ndarray) -> np.ndarray:
        """For each channel, how many times wider than expected the scores of most channels like it are."""
        scores, group = abs(residuals.scores[: self.count]) / MEDIAN_SCORE, self.domain.group
        spread = np.full(self.count, max(np.median(scores[present]), 1))
        for own in (group == g for g in np.unique(group)):
            if (own & present).sum() >= FEWEST_FOR_MEDIAN:
                spread[own] = np.maximum(spread[own], np.median(scores[own & present]))
        return spread

    def _backed(
        self, judge: Judge, suspects: np.ndarray, usable: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """Which suspects more likely read something real: Bayes's rule, a factor for each neighbour."""
        neighbours, agrees_in_event = self.domain.kept(FaultDetector, lambda: _neighbours(self.domain))
        near, in_event = neighbours[suspects], agrees_in_event[suspects]
        heard = (near >= 0) & usable[near]
        # With the neighbours left out too, the prediction cannot have bent towards them.
        left_out = suspects | np.isin(np.arange(self.count), near[heard])
        residuals, discrepancy = judge(left_out)
        deviation = residuals.values[: self.count] + self._local_part(discrepancy)
        clear = abs(deviation) * np.sqrt(residuals.precision[: self.count]) > AGREEING_SCORE * spread
        own = deviation[suspects, None]
        agrees = clear[near] & (deviation[near] * np.sign(own) > AGREEING_SHARE * abs(own))
        factors = np.where(agrees, in_event / AGREES_BY_CHANCE, (1 - in_event) / (1 - AGREES_BY_CHANCE))
        believed = np.zeros(self.count, bool)
        believed[suspects] = PRIOR_ODDS * factors.prod(1, where=heard) > 1
        # At the edge of an event most neighbours are outside it. There one that is believed is enough.
        believed[suspects] |= (agrees & heard & believed[near]).any(1)
        return believed

    def _local_part(self, discrepancy: np.ndarray | float) -> np.ndarray:
        """An event that has lasted is in the discrepancy by now. What all channels share backs no one."""
        local = discrepancy * np.ones(self.count)
        for group in np.unique(self.domain.group):
            own = self.domain.group == group
            local[own] -= np.median(local[own])
        return local


def _neighbours(domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """(channel, rank): the closest of the same variable, or -1; and their chance of sharing an event."""
    channels = domain.channels
    distance, neighbours = kernels.nearest_alike(
        domain.embedded(channels.positions), channels.variable, NEIGHBOURS
    )
    return neighbours, AGREES_FAR + (AGREES_CLOSE - AGREES_FAR) * EVENT_SIZE(distance)
