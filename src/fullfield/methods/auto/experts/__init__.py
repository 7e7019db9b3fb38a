"""The experts of `auto`. Each is one module that follows `protocol.Expert`."""

from fullfield.methods.auto.experts import (
    dynamics,
    family,
    field,
    interpolation,
    local,
    mean,
    periodic,
    sequence,
    window,
)
from fullfield.methods.auto.experts.protocol import Expert, Tuned

# In the order of tuning. Each is told the best error so far, and can give up early if it is far behind.
EXPERTS: tuple[type[Tuned], ...] = (
    dynamics.Smoother,
    periodic.Periodic,
    local.Kriging,
    window.Window,
    interpolation.Interpolation,
    mean.Mean,
)

NETWORKS: tuple[type[Expert], ...] = (field.FieldNetwork, sequence.SequenceNetwork)

# Every kind that a model may hold. The family expert serves alone.
_KINDS: list[type[Expert]] = [*EXPERTS, *NETWORKS, family.Family]
KINDS = {kind.name: kind for kind in _KINDS}

# What `fit(without=...)` can leave out: an expert, any network, or a part of some.
PARTS = "network", "sliding", "mirrors", "shifts", "outlook"
OPTIONAL_PARTS = (*KINDS, *PARTS)
