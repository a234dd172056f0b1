"""Judges our counters against what nvidia-smi said while the same steps ran."""

import json
import re
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from gpu_checks.verdict import Verdict, failed, judged, skipped
from gpu_checks.workloads import Runner, Workload
from measuring import BUILD
from measuring.child import Child, output_of

MIB = 1 << 20
STEPS_AT_A_TIME = 20
PROCESS_MEMORY = "process.gpu_memory"


@dataclass(frozen=True)
class Column:
    """`factor` turns nvidia-smi's unit into ours. The two read at different moments."""

    query: str
    factor: float
    allowance: float


# The allowances are guesses, but for what nvidia-smi rounds away.
COLUMNS = {
    "gpu.utilisation": Column("utilization.gpu", 1, 10),
    "gpu.memory": Column("memory.used", MIB, 2 * MIB),
    "gpu.memory_total": Column("memory.total", MIB, MIB),
    "gpu.power": Column("power.draw", 1, 15),
    "gpu.power_limit": Column("enforced.power.limit", 1, 0.01),
    "gpu.clock": Column("clocks.sm", 1, 60),
    "gpu.clock_max": Column("clocks.max.sm", 1, 0),
    "gpu.memory_clock": Column("clocks.mem", 1, 0),
    "gpu.temperature": Column("temperature.gpu", 1, 2),
}
ALLOWANCES = {name: each.allowance for name, each in COLUMNS.items()} | {PROCESS_MEMORY: 2 * MIB}

# By counter, and then by the GPU's PCI address.
Values = dict[str, dict[str, list[float]]]


def no_values() -> Values:
    return defaultdict(lambda: defaultdict(list))


@dataclass(frozen=True)
class Readings:
    ours: Values = field(default_factory=no_values)
    theirs: Values = field(default_factory=no_values)


def address_in(text: str) -> str | None:
    found = re.search(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d", text.lower())
    return found[0] if found else None


def values_from_trace(document: dict[str, Any]) -> Values:
    events = document["traceEvents"]
    owners = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    values = no_values()
    for event in events:
        if event["ph"] == "C" and (gpu := address_in(event["name"] + owners[event["pid"]])):
            values[event["name"].split()[0]][gpu].append(event["args"]["value"])
    return values


def ask_smi(smi: str, environment: dict[str, str], pid: int, values: Values) -> None:
    def rows(query: str) -> list[list[str]]:
        lines = output_of([smi, query, "--format=csv,noheader,nounits"], environment)
        return [line.split(", ") for line in lines.splitlines()]

    def add(name: str, gpu: str, text: str, factor: float) -> None:
        # What a GPU lacks is "[N/A]" or the like.
        if text[:1].isdigit():
            values[name][address_in(gpu) or gpu].append(float(text) * factor)

    queries = ",".join(column.query for column in COLUMNS.values())
    for gpu, *texts in rows(f"--query-gpu=pci.bus_id,{queries}"):
        for (name, column), text in zip(COLUMNS.items(), texts, strict=True):
            add(name, gpu, text, column.factor)
    for gpu, owner, text in rows("--query-compute-apps=gpu_bus_id,pid,used_memory"):
        if owner == str(pid):
            add(PROCESS_MEMORY, gpu, text, MIB)


def gather(runner: Runner, workload: Workload, seconds: float) -> Readings:
    stand_ins = BUILD / "simgpu/nvml-13"
    settings = runner.scratch / "nvml.settings"
    simulation = {"LD_LIBRARY_PATH": str(stand_ins), "SIMGPU_NVML": str(settings)}
    environment = simulation if runner.simulated else {}
    smi = str(stand_ins / "nvidia-smi") if runner.simulated else "nvidia-smi"
    capture, exported = runner.saved / "counters.bgt", runner.scratch / "counters.json"
    options = ["--counters=nvml,gpm", "--calls=sync", "--stacks=0", "-p"]
    theirs = no_values()

    with Child(workload.command, runner.environment) as child, ThreadPoolExecutor() as pool:
        pid = child.reply()["pid"]
        settings.write_text(f"processes {pid}:300\n")

        def work_until(end: float) -> None:
            while time.monotonic() < end:
                child.ask("steps", STEPS_AT_A_TIME)

        # For the clocks and the averages to settle.
        work_until(time.monotonic() + (0 if runner.simulated else seconds / 2))
        with runner.tracer.tracing([*options, pid], capture, environment):
            working = pool.submit(work_until, time.monotonic() + seconds)
            while not working.done():
                ask_smi(smi, environment, pid, theirs)
                time.sleep(0.1)
            working.result()
        child.finish()
    runner.tracer.export(capture, exported)
    readings = Readings(values_from_trace(json.loads(exported.read_bytes())), theirs)
    (runner.saved / "counters.json").write_text(json.dumps(vars(readings)))
    return readings


def agreement(name: str, readings: Readings) -> Verdict:
    """Our median must lie in the range that nvidia-smi gave, on just the GPUs that it gave."""
    ours, theirs = readings.ours.get(name, {}), readings.theirs.get(name, {})
    if not ours and not theirs:
        return skipped("nvidia-smi has no value either")
    if ours.keys() != theirs.keys():
        return failed(f"we have values for {sorted(ours)}, and nvidia-smi for {sorted(theirs)}")
    medians = {gpu: statistics.median(values) for gpu, values in ours.items()}
    errors = {
        gpu: max(min(theirs[gpu]) - median, median - max(theirs[gpu]), 0)
        for gpu, median in medians.items()
    }
    worst = max(errors, key=errors.__getitem__)
    return judged(
        errors[worst] <= ALLOWANCES[name],
        f"{medians[worst]:.12g} against {min(theirs[worst]):.12g} to {max(theirs[worst]):.12g} "
        f"on {worst}, the worst of {len(errors)}",
    )


def gpm(readings: Readings) -> Verdict:
    """Both are the share of the time in which anything ran."""
    active, busy = readings.ours.get("gpu.active", {}), readings.theirs.get("gpu.utilisation", {})
    errors = [
        abs(statistics.median(active[gpu]) - statistics.median(busy[gpu]))
        for gpu in active.keys() & busy.keys()
    ]
    if not errors:
        return skipped("no GPU gave both GPM's activity and nvidia-smi's utilisation")
    return judged(
        max(errors) <= 2 * ALLOWANCES["gpu.utilisation"],
        f"gpu.active differs from nvidia-smi's utilisation by up to {max(errors):.1f} points",
    )
