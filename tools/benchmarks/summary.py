"""Reads counts from the tracer's summary. An export of a flat-out run would be gigabytes."""

import re

from measuring import MeasurementError


def _count(summary: str, pattern: str) -> int:
    found = re.search(pattern, summary, re.MULTILINE)
    if not found:
        raise MeasurementError(f"the summary has no line like {pattern}")
    return int(found[1].replace(",", ""))


def recorded_calls(summary: str) -> int:
    return _count(summary, r"^([\d,]+) CUDA calls? by ")


def estimated_calls(summary: str) -> int:
    if "Traced in " not in summary:
        return recorded_calls(summary)
    fewest = _count(summary, r"Estimated calls in all: \D+([\d,]+)")
    most = _count(summary, r"Estimated calls in all: \D+(?:[\d,]+ to )?([\d,]+)")
    return (fewest + most) // 2


def lost_events(summary: str) -> int:
    return _count(summary, r"^Events lost: ([\d,]+)")


def recorded_kernels(summary: str, name: str) -> int:
    return _count(summary, rf"^ +\S+ \S*s +([\d,]+) .*s  {name}")


def dropped_gpu_records(summary: str) -> int:
    line = "GPU records dropped"
    return _count(summary, rf"{line} .*?: ([\d,]+)") if line in summary else 0


def require_all_recorded(summary: str, made: int) -> None:
    """A tracer that drops calls would look cheap."""
    recorded, lost = recorded_calls(summary), lost_events(summary)
    if recorded != made or lost:
        raise MeasurementError(f"{recorded:,} of {made:,} calls were recorded, and {lost:,} lost")
