"""How long each way of attaching takes to come and to go."""

import time
from contextlib import ExitStack

from benchmarks.bench import BOTH, Bench
from benchmarks.caller import FLAT_OUT, Caller
from benchmarks.summary import require_all_recorded
from measuring.child import Child
from measuring.estimates import median_with_quartiles
from measuring.markdown import table

METHODS = ("session", "multi", "tracefs")
MANY = 64
ROUNDS = 3
TARGET_MS = 1000


def come_and_go(bench: Bench, method: str, callers: list[Caller]) -> tuple[float, float]:
    capture = bench.scratch / "detach.bgt"
    pids = ",".join(str(caller.pid) for caller in callers)
    with bench.tracer.tracing(["--attach", method, "-p", pids], capture) as tracer:
        attach_ms = (time.monotonic_ns() - tracer.started_ns) / 1e6
        made = sum(caller.run(1, FLAT_OUT).actions for caller in callers)
        interrupted_ns = time.monotonic_ns()
    detach_ms = (time.monotonic_ns() - interrupted_ns) / 1e6
    require_all_recorded(bench.tracer.report(capture), made)
    return attach_ms, detach_ms


def detach(bench: Bench) -> str:
    """Time to attach, and to detach and close the capture"""
    command = bench.private(BOTH).command()
    rows = []
    with ExitStack() as stack:
        many = [Caller(stack.enter_context(Child(command))) for _ in range(bench.scaled(MANY))]
        for method in METHODS:
            for callers in (many[:1], many):
                times = [come_and_go(bench, method, callers) for _ in range(bench.rounds(ROUNDS))]
                cells = (f"{median_with_quartiles(each):,.0f}" for each in zip(*times, strict=True))
                rows.append([f"`{method}`", str(len(callers)), *cells])
    headings = ["`--attach`", "processes", "until `Tracing`, ms"]
    return table([*headings, f"from Ctrl-C to exit, ms (at most {TARGET_MS:,})"], rows)
