"""What tracing costs outside CUDA calls: other processes, and a launched command's start."""

import shlex
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from benchmarks.bench import PROGRAMS, RUNTIME, Bench, interleaved
from benchmarks.caller import FLAT_OUT, Caller
from measuring.child import Child
from measuring.estimates import median_with_quartiles
from measuring.markdown import table

ROUNDS = 7
ROUND_MS = 60
ACTIONS = {
    "`getppid`": "getppid",
    "a page fault and `madvise`": "page-fault",
    "`mmap` of code and `munmap`": "map-code",
    "`fork`, `exit` and `wait`": "fork",
}
START_UPS = {
    "a shell loop of 200 processes": "for i in $(seq 200); do /bin/true; done",
    "Python importing 5 modules": shlex.join(
        [sys.executable, "-c", "import ctypes, decimal, json, sqlite3, ssl"]
    ),
}


def added(untraced: list[float], traced: list[float]) -> str:
    baseline = statistics.median(untraced)
    return f"{median_with_quartiles([sample - baseline for sample in traced]):+,.0f}"


def bystander(bench: Bench) -> str:
    """Time added to a process that does not use CUDA"""
    capture = bench.scratch / "bystander.bgt"
    command = bench.private(RUNTIME).command()

    @contextmanager
    def attached() -> Iterator[None]:
        with Child(command) as child, bench.tracer.attached(Caller(child).pid, capture):
            yield

    @contextmanager
    def everything() -> Iterator[None]:
        with Child(command) as child:
            Caller(child)
            with bench.tracer.tracing(["-a"], capture):
                yield

    @contextmanager
    def launched() -> Iterator[None]:
        with bench.tracer.launch(command, capture) as tracer:
            Caller(tracer)
            yield
            tracer.finish()

    states: list[Callable[[], AbstractContextManager[None]]] = [
        nullcontext,
        attached,
        launched,
        everything,
    ]
    samples: dict[object, list[float]] = {}
    with ExitStack() as stack:
        callers = {
            title: Caller(stack.enter_context(Child([PROGRAMS / "caller", action])))
            for title, action in ACTIONS.items()
        }
        for state in interleaved(states, bench.rounds(ROUNDS)):
            with state():
                for title, caller in callers.items():
                    done = caller.run(bench.scaled(ROUND_MS), FLAT_OUT)
                    samples.setdefault((title, state), []).append(done.mean_ns)

    rows = []
    for title in ACTIONS:
        alone, *traced = (samples[title, state] for state in states)
        rows.append(
            [title, f"{median_with_quartiles(alone):,.0f}", *(added(alone, t) for t in traced)]
        )
    return table(
        ["action", "no tracer, ns", "beside `-p PID`", "beside `-- COMMAND`", "under `-a`"], rows
    )


def time_script(bench: Bench, script: str, traced: bool) -> tuple[float, float]:
    """Milliseconds that the script itself took, and until the whole command had ended."""
    command = ["sh", "-ec", f"echo; {script}; echo"]
    capture = bench.scratch / "start-up.bgt"
    with bench.tracer.launch(command, capture) if traced else Child(command) as child:
        child.line()
        begin_ns = time.monotonic_ns()
        child.line()
        end_ns = time.monotonic_ns()
        child.finish()
        return (end_ns - begin_ns) / 1e6, (time.monotonic_ns() - child.started_ns) / 1e6


def start_up(bench: Bench) -> str:
    """Time added to the start of a launched command"""
    rows = []
    for title, script in START_UPS.items():
        inner: dict[bool, list[float]] = {False: [], True: []}
        whole: dict[bool, list[float]] = {False: [], True: []}
        for traced in interleaved([False, True], bench.rounds(ROUNDS)):
            inner_ms, whole_ms = time_script(bench, script, traced)
            inner[traced].append(inner_ms)
            whole[traced].append(whole_ms)
        untraced = f"{median_with_quartiles(inner[False]):,.0f}"
        rows.append([title, untraced, *(added(t[False], t[True]) for t in (inner, whole))])
    headings = ["command", "untraced, ms", "while it runs", "with the tracer's start and exit"]
    return table(headings, rows)
