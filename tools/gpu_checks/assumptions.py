"""Judges what programs/observe.cu saw against what the tracer assumes of CUDA. Needs no BPF."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpu_checks.verdict import Verdict, failed, judged

HANDLE_TAGS = (1, 2)
EVENT_RESOLUTION_NS = 1000
MOST_DRIFT_PPM = 200
FLOAT_EPSILON = 2**-23


def read_handle(handle: dict[str, str]) -> tuple[bool, str]:
    tag = int.from_bytes(bytes.fromhex(handle["at_handle"])[:4], "little")
    name = bytes.fromhex(handle["behind_second_word"]).split(b"\0")[0]
    holds = tag in HANDLE_TAGS and name == handle["name"].encode()
    return holds, f"{handle['source']} has tag {tag} and name {name.decode('latin-1')!a}"


def handles_give_names(handles: list[dict[str, str]]) -> Verdict:
    readings = [read_handle(handle) for handle in handles]
    return judged(all(holds for holds, _ in readings), "; ".join(text for _, text in readings))


def chevrons_pass_something_named(launch: dict[str, Any]) -> Verdict:
    if launch["is_host_stub"]:
        return judged(True, "<<<>>> passes the host stub's address")
    holds, text = read_handle(launch["passed"])
    return judged(holds, f"the handle from {text}")


@dataclass(frozen=True)
class Event:
    recorded_ns: int
    proved_ns: int
    elapsed_ms: float


def drift_range_ppm(events: list[Event]) -> tuple[float, float]:
    """The steady rates of the GPU's clock, against the host's, that keep every event in bounds."""
    slowest, fastest = -float("inf"), float("inf")
    for first, second in itertools.combinations(events, 2):
        gpu_ns = (second.elapsed_ms - first.elapsed_ms) * 1e6
        slack_ns = EVENT_RESOLUTION_NS + second.elapsed_ms * 1e6 * FLOAT_EPSILON
        slowest = max(slowest, (gpu_ns - slack_ns) / (second.proved_ns - first.recorded_ns))
        if (least_host_ns := second.recorded_ns - first.proved_ns) > 0:
            fastest = min(fastest, (gpu_ns + slack_ns) / least_host_ns)
    return (slowest - 1) * 1e6, (fastest - 1) * 1e6


def events_lie_inside_host_bounds(readings: list[dict[str, Any]]) -> Verdict:
    """Each event follows its record call's entry and precedes the return of the wait for it."""
    events = [Event(**reading) for reading in readings]
    low, high = drift_range_ppm(events)
    # Every pair must fit some rate that the tracer allows; they need not all fit the same one.
    holds = low <= MOST_DRIFT_PPM and high >= -MOST_DRIFT_PPM
    allowance = f"the tracer allows {MOST_DRIFT_PPM} either way"
    if low > high:
        return judged(
            holds,
            f"no steady clock fits all {len(events)} events: some need a drift over {low:+.1f} ppm "
            f"and others under {high:+.1f}; {allowance}",
        )
    rate = 1 + (low + high) / 2e6
    earliest = max(event.recorded_ns - event.elapsed_ms * 1e6 / rate for event in events)
    latest = min(event.proved_ns - event.elapsed_ms * 1e6 / rate for event in events)
    return judged(
        holds,
        f"{len(events)} events fit their bounds, with {(latest - earliest) / 1e3:.1f} us to spare, "
        f"if the GPU's clock drifts {low:+.1f} to {high:+.1f} ppm; {allowance}",
    )


def default_stream_waits_for_blocking_streams(seen: dict[str, int]) -> Verdict:
    if seen["waits_for_non_blocking"]:
        return failed("the control, a non-blocking stream, had finished too: nothing is shown")
    verb = "waits" if seen["waits_for_blocking"] else "does not wait"
    return judged(
        bool(seen["waits_for_blocking"]), f"cudaStreamSynchronize(0) {verb} for a blocking stream"
    )


def launch_on_other_device_is_refused(seen: dict[str, str]) -> Verdict:
    """The tracer takes a launch that succeeds to mean that the stream's device is the thread's."""
    reason = f"a launch on another device's stream gives {seen['result']}"
    return judged(seen["result"] != "cudaSuccess", reason)


@dataclass(frozen=True)
class Assumption:
    judge: Callable[[Any], Verdict]
    devices: int = 1


# By the argument that observe takes.
ASSUMPTIONS = {
    "handles": Assumption(handles_give_names),
    "chevrons": Assumption(chevrons_pass_something_named),
    "event-clock": Assumption(events_lie_inside_host_bounds),
    "default-stream": Assumption(default_stream_waits_for_blocking_streams),
    "other-device": Assumption(launch_on_other_device_is_refused, devices=2),
}
