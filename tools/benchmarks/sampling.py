"""What stacks and thread states cost a thread that only computes, and the collector."""

import time
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import RUNTIME, Bench
from benchmarks.caller import FLAT_OUT, Caller
from benchmarks.usage import processor_ns
from measuring.child import Child
from measuring.estimates import mean_with_interval
from measuring.markdown import table

ROUNDS = 24
ROUND_MS = 800
WARM_UP_MS = 200
RATES = {"99 (default)": (), "999": ("--stacks", "999")}


def collector_ns(pid: int) -> int:
    """With the child that reads binaries."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return sum(map(processor_ns, [pid, *children]))


def measure(bench: Bench, caller: Caller, options: tuple[str, ...]) -> list[str]:
    """Untraced, traced and untraced again, and so on."""
    length_ms = bench.scaled(ROUND_MS)
    slower, busy = [], []
    before = caller.run(length_ms, FLAT_OUT).mean_ns
    for _ in range(bench.rounds(ROUNDS)):
        with bench.tracer.attached(caller.pid, bench.scratch / "sampling.bgt", *options) as tracer:
            caller.run(bench.scaled(WARM_UP_MS), FLAT_OUT)
            used_ns, begin_ns = collector_ns(tracer.pid), time.monotonic_ns()
            traced = caller.run(length_ms, FLAT_OUT).mean_ns
            busy.append(
                100 * (collector_ns(tracer.pid) - used_ns) / (time.monotonic_ns() - begin_ns)
            )
        after = caller.run(length_ms, FLAT_OUT).mean_ns
        slower.append(100 * (2 * traced / (before + after) - 1))
        before = after
    return [f"{mean_with_interval(each):.2f}" for each in (slower, busy)]


def sampling(bench: Bench) -> str:
    """Stacks and thread states, for a thread that computes under 100 frames (50 KB)"""
    with Child(bench.private(replace(RUNTIME, action="deep-work")).command()) as child:
        caller = Caller(child)
        rates = list(RATES.items())[: 1 if bench.quick else None]
        rows = [[rate, *measure(bench, caller, options)] for rate, options in rates]
    return table(["Hz", "% slower (95% interval)", "collector, % of a core"], rows)
