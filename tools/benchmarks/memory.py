"""The collector's peak memory, for a short capture and one ten times as long."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import TIMED_STEPS, Bench
from benchmarks.caller import Caller
from benchmarks.summary import recorded_calls
from benchmarks.usage import Resident, resident
from measuring.child import Child
from measuring.markdown import table

SHORT_MS = 1500
STEPS_A_SECOND = 4000
TARGET_MB = 64


def peak(pid: int) -> Resident:
    """Samples until the process exits. The kernel's own peak cannot leave the rings out."""
    highest = Resident()
    while (now := resident(pid)).own_bytes:
        highest.own_bytes = max(highest.own_bytes, now.own_bytes)
        highest.ring_bytes = max(highest.ring_bytes, now.ring_bytes)
        time.sleep(0.005)
    return highest


def collect(bench: Bench, milliseconds: int) -> list[str]:
    with ThreadPoolExecutor() as pool, Child(bench.private(TIMED_STEPS).command()) as child:
        caller = Caller(child)
        with bench.tracer.attached(caller.pid, bench.scratch / "memory.json") as tracer:
            sampled = pool.submit(peak, tracer.pid)
            caller.run(milliseconds, STEPS_A_SECOND)
        highest = sampled.result()
    calls = recorded_calls(bench.tracer.report(bench.scratch / "memory.bgt"))
    return [
        f"{milliseconds / 1000:g}",
        f"{calls:,}",
        f"{highest.own_bytes / 1e6:.1f}",
        f"{highest.ring_bytes / 1e6:.1f}",
    ]


def memory(bench: Bench) -> str:
    """The collector's peak memory, with export and summary (simulated GPU)"""
    short = bench.scaled(SHORT_MS)
    headings = [
        "seconds",
        "calls",
        f"MB beside the rings (at most {TARGET_MB})",
        "MB mapped from BPF",
    ]
    return table(headings, [collect(bench, length) for length in (short, 10 * short)])
