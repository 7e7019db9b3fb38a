"""Where sensors are and what they see."""

from fullfield.sensors.channels import Channels, noise_levels
from fullfield.sensors.probe import Probe
from fullfield.sensors.table import Sensors

__all__ = ["Channels", "Probe", "Sensors", "noise_levels"]
