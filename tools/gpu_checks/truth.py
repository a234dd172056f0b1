"""What the GPU really did, from CUPTI, torch.profiler or the simulator's log."""

import ctypes
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# CUPTI maps the GPU's clock onto the host's by interpolation. The allowance is a guess.
CUPTI_TOLERANCE_NS = 10_000
# The simulator's times are exact, but a timer's duration, which they are set against, is rounded.
SIMULATOR_TOLERANCE_NS = 1000


@dataclass(frozen=True)
class Operation:
    """Times are on CLOCK_MONOTONIC; `submitted_ns` lies inside the call that asked for it."""

    name: str
    bytes: int
    submitted_ns: int
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Truth:
    """All the work of a window, and how far the source's own times may be off."""

    source: str
    tolerance_ns: int
    begin_ns: int
    end_ns: int
    kernels: list[Operation]
    copies: list[Operation]


@functools.cache
def demangled(name: str) -> str:
    """By the C++ runtime, as torch.profiler does it, and so independently of the tracer."""
    if not name.startswith("_Z"):
        return name
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    result: bytes | None = demangle(name.encode(), None, None, None)
    return result.decode() if result else name


def from_profile(source: str, document: dict[str, Any], window: dict[str, int]) -> Truth:
    """Reads torch.profiler's JSON, or the same from cupti_truth.c."""
    slices = [event for event in document["traceEvents"] if event.get("ph") == "X"]

    def nanoseconds(microseconds: float) -> int:
        return int(document["baseTimeNanoseconds"]) + round(microseconds * 1000)

    # The middle of a call is the point least likely to be moved out of it by an error of clocks.
    submitted = {
        event["args"]["correlation"]: nanoseconds(event["ts"] + event["dur"] / 2)
        for event in slices
        if event.get("cat") in ("cuda_runtime", "cuda_driver")
    }

    def operations(category: str) -> list[Operation]:
        return [
            Operation(
                demangled(event["name"]),
                event["args"].get("bytes", 0),
                # Work with no call on record still counts; its start is the latest it can be.
                submitted.get(event["args"]["correlation"], nanoseconds(event["ts"])),
                nanoseconds(event["ts"]),
                nanoseconds(event["ts"] + event["dur"]),
            )
            for event in slices
            if event.get("cat") == category
        ]

    return Truth(
        source,
        CUPTI_TOLERANCE_NS,
        window["begin_ns"],
        window["end_ns"],
        operations("kernel"),
        operations("gpu_memcpy"),
    )


def from_simulator(log: Path, window: dict[str, int]) -> Truth:
    lines = map(json.loads, log.read_text().splitlines())
    begin_ns, end_ns = window["begin_ns"], window["end_ns"]
    work = [w for w in lines if w["type"] == "work" and begin_ns <= w["submit"] <= end_ns]

    def operations(kind: str) -> list[Operation]:
        return [
            Operation(
                demangled(w.get("name", "")), w.get("bytes", 0), w["submit"], w["start"], w["end"]
            )
            for w in work
            if w["kind"] == kind
        ]

    return Truth(
        "the simulator",
        SIMULATOR_TOLERANCE_NS,
        begin_ns,
        end_ns,
        operations("kernel"),
        operations("copy"),
    )
