"""How much later a whole job finishes for being traced."""

from dataclasses import dataclass, replace

from benchmarks.bench import NESTED, RUNTIME, Bench, Workload
from benchmarks.caller import FLAT_OUT, Caller
from benchmarks.summary import estimated_calls, recorded_calls
from measuring.child import Child
from measuring.estimates import mean_with_interval
from measuring.markdown import table

BUDGET = ("--max-overhead", "1")
CALLS_A_SECOND = 100_000
LONG_MS = 12_000


@dataclass(frozen=True)
class TracedRound:
    percent_slower: float
    actions: int
    summary: str


def rounds(
    bench: Bench,
    workload: Workload,
    options: tuple[str, ...],
    count: int,
    milliseconds: int,
    rate: int = FLAT_OUT,
) -> list[TracedRound]:
    """One process runs untraced, traced and untraced again, and so on."""
    capture, results = bench.scratch / "slowdown.bgt", []
    on_ms = min(milliseconds, 100) if bench.quick else milliseconds
    off_ms = min(on_ms, 2000)
    with Child(bench.private(workload).command()) as child:
        caller = Caller(child)
        before = caller.run(off_ms, rate).mean_ns
        for _ in range(bench.rounds(count)):
            with bench.tracer.attached(caller.pid, capture, *options):
                traced = caller.run(on_ms, rate)
            after = caller.run(off_ms, rate).mean_ns
            slower = 100 * (2 * traced.mean_ns / (before + after) - 1)
            results.append(TracedRound(slower, traced.actions, bench.tracer.report(capture)))
            before = after
    return results


def slowdown(results: list[TracedRound]) -> str:
    return f"{mean_with_interval([result.percent_slower for result in results]):.2f}"


def recorded_share(results: list[TracedRound]) -> float:
    recorded = sum(recorded_calls(result.summary) for result in results)
    return recorded / sum(result.actions for result in results)


def training(bench: Bench) -> str:
    """Slowdown of a simulated training step"""
    cases = [
        ("gpu", (), 8, 1000),
        ("host", (), 8, 1000),
        ("host", ("--api", "driver"), 8, 1000),
        ("host", BUDGET, 6, LONG_MS),
    ]
    rows = [
        [
            "the GPU" if bound == "gpu" else "the host",
            f"`{' '.join(options)}`" if options else "default",
            slowdown(
                rounds(bench, replace(NESTED, action=f"{bound}-bound-step"), options, *length)
            ),
        ]
        for bound, options, *length in cases[: 2 if bench.quick else None]
    ]
    return table(["bound by", "options", "% slower (95% interval)"], rows)


def budget(bench: Bench) -> str:
    """`--max-overhead 1` at 100,000 calls a second"""
    working = replace(RUNTIME, action="work-and-launch")
    cases = {
        "works 10 µs between calls": rounds(bench, working, BUDGET, 8, LONG_MS),
        "calls by the clock": rounds(bench, RUNTIME, BUDGET, 2, LONG_MS, CALLS_A_SECOND),
    }
    rows = [
        [
            title,
            slowdown(results) if title.startswith("works") else "-",
            f"{recorded_share(results):.1%}",
            ", ".join(f"{estimated_calls(r.summary) / r.actions - 1:+.1%}" for r in results),
        ]
        for title, results in cases.items()
    ]
    headings = ["a thread that", "% slower (95% interval)", "calls recorded", "error of each total"]
    return table(headings, rows)
