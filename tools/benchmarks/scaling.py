"""How the commands that read a capture fare as it grows."""

import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.files import LARGE_CALLS, LARGE_PROCESSES, ROUNDS, generated
from measuring.child import output_of
from measuring.markdown import table

USUAL_CALLS = 300_000
# An option of the generator that grows with the calls, its usual value, and the other options.
SHAPES = {
    "a longer run": ("--seconds", 6, "--timers=1"),
    "processes": ("--processes", 400, "--step=100"),
    "threads of one process": ("--threads", 100, "--processes=1 --step=100"),
    "kernels, with names of 1,000 bytes": ("--kernels", 10_000, "--processes=1 --name-length=1000"),
    "levels of phases": ("--depth", 20, "--processes=1"),
}
COMMANDS = {
    "`report`": "report {0}",
    "`.json`": "export {0} -o out.json",
    "`.pftrace`": "export {0} -o out.pftrace",
    "`.otf2`": "export {0} -o out.otf2",
    "idle `.svg`": "export {0} --idle -o out.svg",
    "`view`": "view {0} -o out.svg",
    "`diff`": "diff {0} {1}",
    "`merge`": "merge {0} {1} -o out.bgt",
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of(bench: Bench, command: str, *captures: Path) -> Cost:
    """In a new folder, which is also the cache."""
    folder = bench.scratch / "scaling"
    folder.mkdir()
    words = [word.format(*captures) for word in command.split()]
    # GNU time, because a child of ours would start with our own peak of memory.
    timed = ["env", "-C", str(folder), "time", "--format=%M", "--output=peak"]
    start = time.monotonic()
    output_of([*timed, bench.tracer.binary, *words], {"XDG_CACHE_HOME": str(folder)})
    cost = Cost(time.monotonic() - start, int((folder / "peak").read_text()) * 1024 / 1e6)
    shutil.rmtree(folder)
    return cost


def costs_at(bench: Bench, shape: str, times: int) -> list[Cost]:
    option, usual, others = SHAPES[shape]
    options = [f"{option}={usual * times}", "--frames=1", *others.split()]
    captures = [
        generated(bench, USUAL_CALLS * times, *options, f"--seed={seed}").rename(
            bench.scratch / f"{seed}.bgt"
        )
        for seed in (1, 2)
    ]
    return [cost_of(bench, command, *captures) for command in COMMANDS.values()]


def growth(bench: Bench) -> str:
    """Seconds and peak MB, from 300,000 calls to ten times as many (generated captures)"""
    rows = []
    for shape in list(SHAPES)[: 1 if bench.quick else None]:
        option, usual, _ = SHAPES[shape]
        pairs = list(zip(costs_at(bench, shape, 1), costs_at(bench, shape, 10), strict=True))
        rows += [
            [
                f"{shape}: `{option}` {usual:,} to {10 * usual:,}",
                *(f"{one.seconds:.2f} to {ten.seconds:.2f} s" for one, ten in pairs),
            ],
            ["", *(f"{one.megabytes:.0f} to {ten.megabytes:.0f} MB" for one, ten in pairs)],
        ]
    return table(["with ten times the", *COMMANDS], rows)


def report(bench: Bench) -> str:
    """`report` on generated captures"""
    cases = [
        (LARGE_CALLS, LARGE_PROCESSES, "marked frames", "--frames=1"),
        (LARGE_CALLS, LARGE_PROCESSES, "inferred steps", "--frames=0"),
        (LARGE_CALLS // 5, 8, "marked frames and timers", "--frames=1 --timers=1"),
        (LARGE_CALLS // 5, 1, "marked frames", "--frames=1"),
        (LARGE_CALLS // 5000, 1, "inferred steps", "--frames=0"),
    ]
    rows = []
    for calls, processes, title, options in cases[: 1 if bench.quick else None]:
        capture = generated(bench, calls, f"--processes={processes}", *options.split())
        costs = [cost_of(bench, "report {0}", capture) for _ in range(bench.rounds(ROUNDS))]
        seconds = statistics.median(cost.seconds for cost in costs)
        rows.append(
            [
                f"{calls:,} in {processes}, {title}",
                f"{capture.stat().st_size / calls:.1f}",
                f"{seconds:.3f}",
                f"{calls / seconds / 1e6:.1f}",
                f"{max(cost.megabytes for cost in costs):.0f}",
            ]
        )
    headings = ["calls, processes", "bytes a call (at most 12)", "seconds"]
    return table([*headings, "M calls/s (at least 10)", "peak MB (under 1,000)"], rows)
