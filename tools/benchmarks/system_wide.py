"""What `-a` costs a node on which it is left running."""

import shutil
import time

from benchmarks.bench import BOTH, TIMED_STEPS, Bench
from benchmarks.caller import Caller
from benchmarks.memory import STEPS_A_SECOND
from benchmarks.summary import lost_events, recorded_calls
from benchmarks.usage import descriptors, processor_ns, resident
from measuring.child import Child, Command
from measuring.estimates import median_with_quartiles
from measuring.markdown import table

IDLE_MS = 8000
IDLE_TARGET_PERCENT = 0.5

CROWD = 2000
CROWD_ROUNDS = 5
CROWD_TARGET_MS = 1000

SOAK_MS = 600_000
SOAK_READINGS = 10
SOAK_PROCESS_MS = 50
PROCESSES_PER_LIBRARY = 20


def idle(bench: Bench) -> str:
    """Processor time of an idle `-a`"""
    seconds = bench.scaled(IDLE_MS) / 1000
    with Child(bench.private(BOTH).command()) as child:
        Caller(child)
        with bench.tracer.tracing(["-a"], bench.scratch / "idle.bgt") as tracer:
            before_ns = processor_ns(tracer.pid)
            time.sleep(seconds)
            percent = (processor_ns(tracer.pid) - before_ns) / seconds / 1e7
    headings = ["seconds", f"% of a core (under {IDLE_TARGET_PERCENT})"]
    return table(headings, [[f"{seconds:g}", f"{percent:.3f}"]])


def crowd(bench: Bench) -> str:
    """Start-up among many other processes"""
    count = bench.scaled(CROWD)
    # Each of them ends with the shell's input.
    script = f"exec 3<&0; for i in $(seq {count}); do cat <&3 & done; echo; wait"

    def start_up_ms(options: Command) -> float:
        with bench.tracer.tracing(options, bench.scratch / "crowd.bgt") as tracer:
            return (time.monotonic_ns() - tracer.started_ns) / 1e6

    rows = []
    with Child(["sh", "-c", script]) as others, Child(bench.private(BOTH).command()) as child:
        others.line()
        ways: dict[str, Command] = {"`-a`": ["-a"], "`-p PID`": ["-p", Caller(child).pid]}
        for title, options in ways.items():
            times = [start_up_ms(options) for _ in range(bench.rounds(CROWD_ROUNDS))]
            rows.append([title, f"{count:,}", f"{median_with_quartiles(times):,.0f}"])
        others.finish()
    headings = ["traced by", "other processes"]
    return table([*headings, f"until `Tracing`, ms (at most {CROWD_TARGET_MS:,})"], rows)


def churn(bench: Bench, milliseconds: int) -> int:
    """Runs short CUDA processes, whose libraries come and go as containers' do; how many ran."""
    deadline = time.monotonic() + milliseconds / 1000
    processes = 0
    while not processes or time.monotonic() < deadline:
        workload = bench.private(TIMED_STEPS)
        for _ in range(bench.scaled(PROCESSES_PER_LIBRARY)):
            with Child(workload.command()) as child:
                Caller(child).run(SOAK_PROCESS_MS, STEPS_A_SECOND)
                child.finish()
            processes += 1
        shutil.rmtree(workload.libraries[0].parent)
    return processes


def soak(bench: Bench) -> str:
    """Memory and descriptors of `-a` while processes come and go (simulated GPU)"""
    capture = bench.scratch / "soak.bgt"
    between_readings_ms = 0 if bench.quick else SOAK_MS // SOAK_READINGS
    rows, processes = [], 0
    with bench.tracer.tracing(["-a"], capture) as tracer:
        for _ in range(SOAK_READINGS):
            processes += churn(bench, between_readings_ms)
            seconds = (time.monotonic_ns() - tracer.started_ns) / 1e9
            megabytes = resident(tracer.pid).own_bytes / 1e6
            open_now = descriptors(tracer.pid)
            rows.append([f"{seconds:.0f}", f"{processes:,}", f"{megabytes:.1f}", str(open_now)])
    summary = bench.tracer.report(capture)
    return (
        table(["seconds", "processes so far", "MB beside the rings", "descriptors"], rows)
        + f"\n\n{recorded_calls(summary):,} calls were recorded and {lost_events(summary):,} lost."
    )
