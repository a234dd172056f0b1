"""What reading counters costs the tracer, and what perf events cost the process."""

import contextlib
import re
import time
from pathlib import Path

from benchmarks.bench import NESTED, PROGRAMS, Bench, interleaved
from benchmarks.caller import Caller
from benchmarks.usage import processor_ns
from measuring import BUILD, MeasurementError
from measuring.child import Child
from measuring.estimates import median_with_quartiles
from measuring.markdown import table

STAND_IN = BUILD / "simgpu/nvml-13"
TARGET_PERCENT = 0.5
SETTLE_MS = 1000
WATCH_MS = 4000
# Processes, GPUs, and the microseconds of CPU that a call of NVML takes.
MACHINES = [(1, 0, 0), (8, 8, 0), (8, 8, 50), (200, 8, 0)]
CHOICES = ["none", "default", "perf"]
SWITCHES = 20_000


def counting_ns(tracer: int) -> int:
    """Of the tracer's thread for counters, and of the sources' processes that it has started."""
    for thread in Path(f"/proc/{tracer}/task").iterdir():
        if (thread / "comm").read_text() == "counters\n":
            sources = map(int, (thread / "children").read_text().split())
            own_ns = int((thread / "schedstat").read_text().split()[0])
            return own_ns + sum(map(processor_ns, sources))
    raise MeasurementError("the tracer has no thread for counters")


def mean_period(report: str, name: str, seconds: float) -> str:
    found = re.search(rf"([\d,]+) +[\d.]+%  {name} ", report)
    return f"{seconds * 1000 / int(found[1].replace(',', '')):.0f}" if found else "-"


def tracer_cost(bench: Bench, processes: int, gpus: int, call_us: int) -> list[str]:
    settings, capture = bench.scratch / "nvml.settings", bench.scratch / "counters.bgt"
    environment = {"LD_LIBRARY_PATH": str(STAND_IN), "SIMGPU_NVML": str(settings)}
    command = bench.private(NESTED).command()
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(Child(command)) for _ in range(processes)]
        callers = [Caller(child) for child in children]
        pids = [str(caller.pid) for caller in callers]
        listed = [f"{gpu}.processes {':300 '.join(pids[gpu::gpus])}:300" for gpu in range(gpus)]
        settings.write_text("\n".join([f"gpus {gpus}", f"cost_us {call_us}", *listed]))
        with bench.tracer.tracing(["-p", ",".join(pids)], capture, environment) as tracer:
            started = time.monotonic()
            for caller in callers:
                caller.run(1, 1000)
            time.sleep(bench.scaled(SETTLE_MS) / 1000)
            before_ns, began_ns = counting_ns(tracer.pid), time.monotonic_ns()
            time.sleep(bench.scaled(WATCH_MS) / 1000)
            share = (counting_ns(tracer.pid) - before_ns) / (time.monotonic_ns() - began_ns)
            seconds = time.monotonic() - started
    report = bench.tracer.report(capture)
    periods = [mean_period(report, name, seconds) for name in ("process.cpu", "gpu.power")]
    return [str(processes), str(gpus), str(call_us), f"{100 * share:.2f}", *periods]


def target_cost(bench: Bench) -> list[list[str]]:
    library = bench.private(NESTED).libraries[-1]
    times: dict[str, list[dict[str, float]]] = {choice: [] for choice in CHOICES}
    with Child([PROGRAMS / "switcher", library]) as child:
        for choice in interleaved(CHOICES, bench.rounds(5)):
            options = [f"--counters={choice}", "--stacks=0"]
            with bench.tracer.attached(child.pid, bench.scratch / "switches.bgt", *options):
                child.ask(1)
                time.sleep(bench.scaled(300) / 1000)
                times[choice].append(child.ask(bench.scaled(SWITCHES)))
    return [
        [
            choice,
            *(
                f"{median_with_quartiles([r[key] for r in rounds]):.0f}"
                for key in ("switch", "thread")
            ),
        ]
        for choice, rounds in times.items()
    ]


def counters(bench: Bench) -> str:
    """What counters cost (stand-in NVML)"""
    if not STAND_IN.exists():
        raise MeasurementError(f"no {STAND_IN}: run tools/setup test and make bench-programs")
    headings = [
        "processes",
        "GPUs",
        "µs an NVML call",
        f"% of a core (under {TARGET_PERCENT})",
        "ms between CPU readings",
        "ms between GPU readings",
    ]
    machines = MACHINES[1:2] if bench.quick else MACHINES
    return "\n\n".join(
        [
            table(headings, [tracer_cost(bench, *machine) for machine in machines]),
            table(
                ["--counters", "ns a context switch", "ns to start and join a thread"],
                target_cost(bench),
            ),
        ]
    )
