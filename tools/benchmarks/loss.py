"""Whether the collector keeps up with one thread that does nothing but call."""

from benchmarks.bench import DRIVER, RUNTIME, Bench, Workload
from benchmarks.caller import FLAT_OUT, Caller
from benchmarks.summary import lost_events, recorded_calls
from measuring.child import Child
from measuring.markdown import table

LENGTH_MS = 5000


def flood(bench: Bench, workload: Workload) -> list[str]:
    capture = bench.scratch / "loss.bgt"
    milliseconds = bench.scaled(LENGTH_MS)
    with Child(bench.private(workload).command()) as child:
        caller = Caller(child)
        with bench.tracer.attached(caller.pid, capture):
            caller.run(milliseconds, FLAT_OUT)
    summary = bench.tracer.report(capture)
    return [
        workload.title,
        f"{milliseconds / 1000:g}",
        f"{caller.actions * 1000 // milliseconds:,}",
        f"{caller.actions:,}",
        f"{recorded_calls(summary):,}",
        f"{lost_events(summary):,}",
    ]


def loss(bench: Bench) -> str:
    """Events lost at the highest rate of one thread"""
    headings = ["kernel launch on", "seconds", "calls a second", "made", "recorded", "lost"]
    return table(headings, [flood(bench, workload) for workload in (RUNTIME, DRIVER)])
