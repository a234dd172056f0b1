"""Figures that carry their own uncertainty."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# Student's t for a two-sided 95% interval, by degrees of freedom from 1. Using the last for any
# larger sample errs on the wide side.
STUDENT_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def median_with_quartiles(samples: Sequence[float]) -> Estimate:
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return Estimate(median, low, high)


def mean_with_interval(samples: Sequence[float]) -> Estimate:
    """The mean and its 95% confidence interval."""
    return _interval(statistics.fmean(samples), _variance_of_mean(samples), len(samples))


def difference_with_interval(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """How far the mean of `second` lies above that of `first`, for independent samples."""
    return _interval(
        statistics.fmean(second) - statistics.fmean(first),
        _variance_of_mean(first) + _variance_of_mean(second),
        min(len(first), len(second)),
    )


def _variance_of_mean(samples: Sequence[float]) -> float:
    return statistics.variance(samples) / len(samples)


def _interval(value: float, variance: float, count: int) -> Estimate:
    margin = STUDENT_95[min(count - 1, len(STUDENT_95)) - 1] * math.sqrt(variance)
    return Estimate(value, value - margin, value + margin)
