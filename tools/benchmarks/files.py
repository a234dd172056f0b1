"""The size of a capture, and how fast it is read."""

import statistics
import time
from collections.abc import Callable

from benchmarks.bench import RUNTIME, TIMED_STEPS, Bench, Workload
from benchmarks.caller import PACED, Caller
from benchmarks.memory import STEPS_A_SECOND
from benchmarks.summary import recorded_calls
from measuring.child import Child
from measuring.markdown import table

LENGTH_MS = 4000
ROUNDS = 3


def median_seconds(bench: Bench, job: Callable[[], object]) -> float:
    times = []
    for _ in range(bench.rounds(ROUNDS)):
        start = time.monotonic()
        job()
        times.append(time.monotonic() - start)
    return statistics.median(times)


def measure(bench: Bench, workload: Workload, rate: int) -> list[str]:
    capture = bench.scratch / "files.bgt"
    plain, compressed = capture.with_suffix(".json"), capture.with_suffix(".json.gz")
    with Child(bench.private(workload).command()) as child:
        caller = Caller(child)
        with bench.tracer.attached(caller.pid, capture):
            caller.run(bench.scaled(LENGTH_MS), rate)
    calls = recorded_calls(bench.tracer.report(capture))
    seconds = [
        median_seconds(bench, lambda: bench.tracer.report(capture)),
        median_seconds(bench, lambda: bench.tracer.export(capture, plain)),
        median_seconds(bench, lambda: bench.tracer.export(capture, compressed)),
    ]
    return [
        workload.title,
        f"{calls:,}",
        *(f"{path.stat().st_size / calls:.1f}" for path in (capture, plain, compressed)),
        *(f"{calls / taken / 1e6:.2f}" for taken in seconds),
    ]


def files(bench: Bench) -> str:
    """Bytes per call, and millions of calls read a second"""
    headings = ["workload", "calls", ".bgt, B", ".json, B", ".json.gz, B"]
    headings += ["`report`, M/s", "`export` .json, M/s", "`export` .json.gz, M/s"]
    rows = [measure(bench, RUNTIME, PACED), measure(bench, TIMED_STEPS, STEPS_A_SECOND)]
    return table(headings, rows)
