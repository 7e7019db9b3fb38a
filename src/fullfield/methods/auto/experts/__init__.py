"""The experts of `auto`. Each is one module that follows `protocol.Expert`."""

from fullfield.methods.auto.experts import dynamics, local, mean, periodic, window
from fullfield.methods.auto.experts.protocol import Expert

# In the order of tuning. Each is told the best error so far, and can give up early if it is far behind.
EXPERTS: tuple[type[Expert], ...] = (
    dynamics.Smoother,
    periodic.Periodic,
    local.Kriging,
    window.Window,
    mean.Mean,
)

# What `fit(without=...)` can leave out: an expert, or a part of the window, local or dynamics one.
OPTIONAL_PARTS = (*(expert.name for expert in EXPERTS), "network", "shifts", "outlook")
