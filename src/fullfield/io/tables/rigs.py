"""The binary tables of test rigs: Parquet, and National Instruments' TDMS."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fullfield.io.catalog import needs_extra
from fullfield.io.failures import reading
from fullfield.io.headings import time_columns
from fullfield.messages import FullfieldError, gathered, remark

PARQUET, TDMS = (".parquet", ".pq"), ".tdms"


def read_parquet(path: Path) -> pd.DataFrame:
    with needs_extra("Parquet files", "rig"):
        from pyarrow import parquet
    with reading(path):
        table = parquet.read_table(path).to_pandas()
    table.attrs = {"source": path.name}
    return table


def read_tdms(path: Path) -> pd.DataFrame:
    """A `time` column and the channels, with their units; those on another clock get rows of their own."""
    with needs_extra("TDMS files", "rig"):
        from nptdms import TdmsFile
        from nptdms.log import log_manager
    log_manager.set_level("ERROR")
    with reading(path), gathered():
        file = TdmsFile.read(path)
        groups = [[channel for channel in group.channels() if len(channel)] for group in file.groups()]
        channels = [channel for group in groups for channel in group]
        names = Counter(channel.name for channel in channels)
        starts = [c.properties["wf_start_time"] for c in channels if "wf_start_time" in c.properties]
        parts = [
            part for group in groups for part in _by_clock(group, names, min(starts, default=None), path)
        ]
        if not parts:
            raise FullfieldError(f"{path} is damaged, or has neither waveforms nor a channel called time.")
        if file.file_status.incomplete_final_segment:
            remark(path.name, "it is cut short; its readings are used as far as they go")
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]


def _by_clock(group: list[Any], names: Counter[str], origin: Any, path: Path) -> list[pd.DataFrame]:
    """Times come from the group's own channel of them, or else from each waveform's start and step."""
    at_time = time_columns([channel.name for channel in group])
    own = group[at_time[-1]] if at_time else None
    clocks: dict[tuple, dict[str, np.ndarray]] = {}
    for channel in [channel for at, channel in enumerate(group) if at not in at_time]:
        key = () if own is not None and len(own) == len(channel) else _waveform(channel, origin)
        name = channel.name if names[channel.name] == 1 else f"{channel.group_name}.{channel.name}"
        if key is None:
            remark(path.name, f"left out {name}, which has no times")
        else:
            clocks.setdefault(key, {})[_heading(channel, name)] = channel[:]
    parts = []
    for key, columns in clocks.items():
        if key:
            start, step, count = key
            columns = {"time": start + step * np.arange(count), **columns}
        elif own is not None:
            columns = {_heading(own, "time"): own[:], **columns}
        parts.append(pd.DataFrame(columns, copy=False))
    return parts


def _waveform(channel: Any, origin: Any) -> tuple[float, float, int] | None:
    """Its start in seconds after the file's first, its step and its length."""
    facts = channel.properties
    if "wf_increment" not in facts:
        return None
    delay = (facts["wf_start_time"] - origin) / np.timedelta64(1, "s") if "wf_start_time" in facts else 0
    return delay + facts.get("wf_start_offset", 0), facts["wf_increment"], len(channel)


def _heading(channel: Any, name: str) -> str:
    unit = channel.properties.get("unit_string")
    return f"{name} [{unit}]" if unit else name
