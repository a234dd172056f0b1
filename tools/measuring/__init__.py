"""What tools/bench and tools/gpu-check share: child processes, the tracer and statistics."""

import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


class MeasurementError(Exception):
    """A measurement could not be made, or its result cannot be trusted."""


# What a missing, failing or hung program comes out as.
FAILURES = (MeasurementError, OSError, subprocess.TimeoutExpired)
