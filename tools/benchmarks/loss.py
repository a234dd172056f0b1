"""Whether the collector keeps up with one thread that does nothing but call."""

import time

from benchmarks.bench import DRIVER, RUNTIME, Bench, Workload
from benchmarks.caller import FLAT_OUT, Caller
from benchmarks.summary import lost_events, recorded_calls
from benchmarks.usage import processor_ns
from measuring.child import Child
from measuring.markdown import table

LENGTH_MS = 5000
LAST_DRAIN_S = 0.1


def flood(bench: Bench, workload: Workload) -> list[str]:
    capture = bench.scratch / "loss.bgt"
    milliseconds = bench.scaled(LENGTH_MS)
    with Child(bench.private(workload).command()) as child:
        caller = Caller(child)
        with bench.tracer.attached(caller.pid, capture) as tracer:
            before_ns = processor_ns(tracer.pid)
            caller.run(milliseconds, FLAT_OUT)
            time.sleep(LAST_DRAIN_S)
            used_ns = processor_ns(tracer.pid) - before_ns
    summary = bench.tracer.report(capture)
    return [
        workload.title,
        f"{milliseconds / 1000:g}",
        f"{caller.actions * 1000 // milliseconds:,}",
        f"{caller.actions:,}",
        f"{recorded_calls(summary):,}",
        f"{lost_events(summary):,}",
        f"{caller.actions * 1000 / used_ns:.1f}",
        f"{capture.stat().st_size / caller.actions:.1f}",
    ]


def loss(bench: Bench) -> str:
    """The collector at the highest rate of one thread"""
    headings = ["kernel launch on", "seconds", "calls a second", "made", "recorded", "lost"]
    headings += ["million calls for a second of the collector's CPU (at least 5)", "bytes a call"]
    return table(headings, [flood(bench, workload) for workload in (RUNTIME, DRIVER)])
