"""The table of a model's error as its sensors are removed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def ranking_table(removed: Sequence[str], error: Sequence[float], refitted: Sequence[bool]) -> pd.DataFrame:
    """A row for each number of sensors, from all of them to none. Its columns are the keys in the file."""
    counts = pd.Index(np.arange(len(removed))[::-1], name="sensors")
    return pd.DataFrame({"removed": list(removed), "error": list(error), "refitted": list(refitted)}, counts)
