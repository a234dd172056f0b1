"""How long after the command is given the first call is recorded."""

import time
from pathlib import Path

from benchmarks.bench import DRIVER, RUNTIME, Bench, Workload
from benchmarks.caller import PACED, Caller
from measuring import MeasurementError
from measuring.child import Child
from measuring.estimates import median_with_quartiles
from measuring.markdown import table

ROUNDS = 7
TARGET_MS = 300


def attach(bench: Bench, workload: Workload, capture: Path) -> int:
    with Child(workload.command()) as child:
        caller = Caller(child)
        # Far longer than attaching takes; the caller is killed in mid-run.
        caller.start(60_000, PACED)
        with bench.tracer.attached(caller.pid, capture) as tracer:
            time.sleep(0.05)
            return tracer.started_ns


def launch(bench: Bench, workload: Workload, capture: Path) -> int:
    with bench.tracer.launch(workload.command(), capture) as tracer:
        tracer.finish()
        return tracer.started_ns


def milliseconds_until_first_call(bench: Bench, capture: Path, started_ns: int) -> float:
    calls = bench.tracer.read(capture).calls()
    if not calls:
        raise MeasurementError("no call was recorded")
    return (min(call.start_ns for call in calls) - started_ns) / 1e6


def first_event(bench: Bench) -> str:
    """Time to the first recorded call"""
    capture = bench.scratch / "first.bgt"
    rows = []
    for workload in map(bench.private, (RUNTIME, DRIVER)):
        for option, trace in (("`-p PID`", attach), ("`-- COMMAND`", launch)):
            delays = [
                milliseconds_until_first_call(bench, capture, trace(bench, workload, capture))
                for _ in range(bench.rounds(ROUNDS))
            ]
            typical = median_with_quartiles(delays)
            rows.append([workload.title, option, f"{typical:.0f}", f"{max(delays):.0f}"])
    return table(["process with", "traced by", f"ms (at most {TARGET_MS})", "slowest"], rows)
