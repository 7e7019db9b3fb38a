"""What a model asks of a method. Fields are (time, variable, point) arrays in the data's units."""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from fullfield.reduced.cases import Parameters
from fullfield.sensors.record import Record

Points = slice | np.ndarray
Tree = dict[str, Any]  # of arrays, numbers, strings, lists and further trees: what a model file holds


class StdParts(NamedTuple):
    """A std less its disputed part, split by how far the errors reach. A part that is nil is None."""

    validated: np.ndarray  # like the errors on held-out snapshots
    unread: np.ndarray | None = None  # like the flow itself, for want of readings
    common: np.ndarray | None = None  # unfamiliar, so taken to err one way everywhere


class Estimate(Protocol):
    """The fields of a whole record in a compact form, expanded on demand."""

    @property
    def set_aside(self) -> np.ndarray:
        """(time, channel): readings that the others dispute, and that the estimate does not follow."""

    @property
    def unfamiliar(self) -> np.ndarray:
        """(time,): whether conditions were unlike the training data."""

    @property
    def parameters(self) -> Parameters | None:
        """Of a family of runs, as given or as estimated."""

    def mean(self, rows: np.ndarray, points: Points) -> np.ndarray: ...

    def std(self, rows: np.ndarray, points: Points) -> np.ndarray: ...

    def std_parts(self, rows: np.ndarray, points: Points) -> StdParts: ...

    def disputed_std(self, rows: np.ndarray, points: Points) -> np.ndarray | None:
        """(2, row, variable, point): what readings that were set aside add, upwards and downwards."""

    def bounds_in_force(self, rows: np.ndarray, variable: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that it can be, each as (row, 1); infinite if it has no bound."""

    @property
    def sensor_points(self) -> np.ndarray | None:
        """The points at which the field meets the readings, if it does."""

    def undo_at_sensors(
        self, change: np.ndarray, at_sensors: np.ndarray, rows: np.ndarray, points: Points
    ) -> None:
        """Amend a `change` to the field, in place, so that the readings stay met. `at_sensors` is that change
        at the `sensor_points`."""


class Stream(Protocol):
    def update(self, time: float, values: np.ndarray) -> Estimate:
        """The causal estimate for one more row, as a record of length one."""


class Method(Protocol):
    name: ClassVar[str]

    @property
    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the RMS fluctuation of what each channel read in training."""

    def infer(self, record: Record, causal: bool, trusted: np.ndarray) -> Estimate:
        """`trusted` marks the channels that may not be set aside."""

    def stream(self, trusted: np.ndarray) -> Stream: ...

    def to_tree(self) -> Tree: ...
