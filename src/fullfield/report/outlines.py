"""Where the sensors that average over a region lie in a picture."""

import numpy as np

from fullfield.field import Layout
from fullfield.messages import FullfieldError, note
from fullfield.model import Model
from fullfield.report.view import View
from fullfield.sensors import Sensors
from fullfield.sensors.means import regions_of
from fullfield.sensors.regions import Space

MOST_OUTLINES = 40  # more hide the field, and each is a raster of its own


def sensor_regions(source: Model | Sensors, layout: Layout, variable: str | None = None) -> dict[str, str]:
    """By the sensor's name; of a model's, those that measure `variable`, if one is given."""
    if isinstance(source, Sensors):
        pairs = zip(source.table["name"], regions_of(source, layout, recorded=True), strict=True)
        return {name: region for name, region in pairs if region}
    owners = dict(zip(source.sensors.names, source.sensors.sensors, strict=True))
    return {
        owners[name]: mean.region
        for name, mean in source.sensors.means.items()
        if variable in (None, source.layout.variables[mean.variable])
    }


def outlines(source: Model | Sensors, view: View, variable: str | None = None) -> dict[str, np.ndarray]:
    """For each of those sensors, which pixels of the view its region covers."""
    if not (regions := sensor_regions(source, view.layout, variable)):
        return {}
    if len(regions) > MOST_OUTLINES:
        note(f"Drawing the first {MOST_OUTLINES} of {len(regions):,} regions.")
    space, covered = Space.of_points(view.layout), {}
    for name, region in list(regions.items())[:MOST_OUTLINES]:
        try:
            covered[name] = space.inside(region)[view.points] & (view.points >= 0)
        except FullfieldError as error:  # this field may lack a mask that the training data had
            note(f"The region of {name} is not drawn. {error}")
    return covered
