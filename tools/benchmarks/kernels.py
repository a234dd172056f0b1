"""Whether the agent and the collector keep up with a flood of CUPTI's records."""

from benchmarks.bench import SIMULATED_CALLS, Bench, Workload
from benchmarks.caller import Caller
from benchmarks.summary import dropped_gpu_records, lost_events, recorded_kernels
from benchmarks.usage import processor_ns
from measuring import BUILD
from measuring.markdown import table

LENGTH_MS = 5000
KERNELS_IN_GRAPH = 1000
GRAPHS_A_SECOND = (1000, 2000)
# Short enough for the simulated GPU to keep up with the faster pace.
KERNEL_NS = 250
GRAPHS = Workload(
    "simulated graphs",
    "graph-launch",
    ((BUILD / "simgpu/libcupti.so.13", "cuptiSubscribe"), *SIMULATED_CALLS),
)


def flood(bench: Bench, rate: int) -> list[str]:
    capture = bench.scratch / "kernels.bgt"
    milliseconds = bench.scaled(LENGTH_MS)
    command, settings = bench.private(GRAPHS).command(), {"SIMGPU_KERNEL_NS": str(KERNEL_NS)}
    with bench.tracer.launch(command, capture, settings, ["--kernels"]) as tracer:
        caller = Caller(tracer)

        def used_ns() -> tuple[int, int]:
            return processor_ns(caller.pid, but=caller.pid), processor_ns(tracer.pid)

        before = used_ns()
        paced = caller.run(milliseconds, rate).actions * KERNELS_IN_GRAPH
        costs = [f"{(now - then) / paced:.0f}" for then, now in zip(before, used_ns(), strict=True)]
        tracer.finish()
    summary = bench.tracer.report(capture)
    return [
        f"{paced * 1000 // milliseconds:,}",
        f"{paced + KERNELS_IN_GRAPH:,}",
        f"{recorded_kernels(summary, 'saxpy'):,}",
        f"{dropped_gpu_records(summary):,}",
        f"{lost_events(summary):,}",
        *costs,
    ]


def kernels(bench: Bench) -> str:
    """Activity records under --kernels, on the simulated GPU"""
    headings = ["kernels a second", "run", "recorded", "dropped", "events lost"]
    headings += ["agent, ns a record", "collector, ns a record"]
    return table(headings, [flood(bench, rate) for rate in GRAPHS_A_SECOND])
