"""Judges the findings in PyTorch loops, and in a job on NCCL, against the faults planted there."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from gpu_checks.verdict import Verdict, failed, judged
from gpu_checks.workloads import PROGRAMS, Runner
from measuring.child import Child, Command

TRACED_S = 2.5
# --kernels itself slows a loop that the host bounds.
LOSS_POINTS = 20
WAYS: dict[str, list[str]] = {"": [], "-kernels": ["--kernels"]}

# By the names in programs/loops.py; a healthy loop has no kind.
PLANTED = {
    "never-waits": None,
    "logs-seldom": None,
    "quick-loader": None,
    "graph": None,
    "slow-loader": "starved_by_host",
    "host-code": "starved_by_host",
    "item": "hidden_sync",
    "blocking-copy": "blocking_copies",
    "tiny-copies": "tiny_copies",
    "allocation": "steady_allocation",
    "launches": "launch_bound",
    "crowded-cpu": "waiting_for_cpu",
    "leak": "memory_leak",
    "power-limit": "throttled",
}


@dataclass(frozen=True)
class Fault:
    """It must be among the first `within` findings, at its line if it has one."""

    kind: str | None
    line: int | None = None
    within: int = 1


@dataclass(frozen=True)
class Reports:
    """What `report --json` says of one loop, attached to plainly and then with --kernels."""

    fault: Fault
    default: Any
    kernels: Any

    def findings(self, report: Any) -> list[Any]:
        """A healthy loop may well reach the card's power limit."""
        kept = self.fault.kind == "throttled"
        return [each for each in report["findings"] if kept or each["kind"] != "throttled"]

    def planted(self, report: Any) -> Any:
        first = self.findings(report)[: self.fault.within]
        return next((each for each in first if each["kind"] == self.fault.kind), None)


def planted_line(program: str, name: str) -> int | None:
    lines = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    return next((number for number, line in lines if line.endswith(f"# planted: {name}")), None)


def trace_both_ways(runner: Runner, name: str, pids: str, fault: Fault) -> Reports:
    reports = []
    for suffix, options in WAYS.items():
        capture = runner.saved / f"{name}{suffix}.bgt"
        with runner.tracer.tracing(["-p", pids, *options], capture):
            time.sleep(TRACED_S)
        reports.append(runner.tracer.summary(capture))
    (runner.saved / f"{name}.fault.json").write_text(json.dumps(asdict(fault)) + "\n")
    return Reports(fault, default=reports[0], kernels=reports[1])


class Loops(ExitStack):
    """One process runs all the loops, as PyTorch is slow to start."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner
        self._child: Child | None = None

    def gather(self, name: str) -> Reports:
        if not self._child or self._child.process.poll() is not None:
            command = [sys.executable, str(PROGRAMS / "loops.py")]
            self._child = self.enter_context(Child(command, self._runner.environment))
        fault = Fault(PLANTED[name], planted_line("loops.py", name))
        return trace_both_ways(self._runner, name, str(self._child.ask(name)["pid"]), fault)


def rank_command(runner: Runner, rank: int, job: str) -> Command:
    return [sys.executable, PROGRAMS / "ranks.py", rank, runner.scratch / f"{job}.meeting"]


def gather_late_rank(runner: Runner) -> Reports:
    with (
        Child(rank_command(runner, 0, "attached"), runner.environment) as first,
        Child(rank_command(runner, 1, "attached"), runner.environment) as second,
    ):
        pids = f"{first.reply()['pid']},{second.reply()['pid']}"
        # The late rank's own GPU is starved too, by the same line.
        fault = Fault("late_rank", planted_line("ranks.py", "late-rank"), within=2)
        return trace_both_ways(runner, "late-rank", pids, fault)


def gather_launched_ranks(runner: Runner) -> Any:
    capture = runner.saved / "nccl-launched.bgt"
    first, second = (rank_command(runner, rank, "launched") for rank in (0, 1))
    with (
        runner.tracer.launch(first, capture, runner.environment) as traced,
        Child(second, runner.environment),
    ):
        traced.reply()
        traced.finish()
    return runner.tracer.summary(capture)


def lost_percent(finding: Any) -> float:
    return float(100 * finding["lost_ns"] / finding["of_ns"]) if finding["lost_ns"] else 0


def described(finding: Any) -> str:
    place = finding["place"]
    at = f" in {place['function'][:80]}, line {place['line']}" if place else ""
    return f"{finding['kind']}{at}"


def fault_is_found(reports: Reports, report: Any) -> Verdict:
    fault, finding = reports.fault, reports.planted(report)
    found = "; ".join(map(described, reports.findings(report))) or "no finding"
    if not report["call_count"] or report["lost_events"]:
        return failed(f"{report['call_count']} calls, with {report['lost_events']} events lost")
    if not fault.kind:
        return judged(not reports.findings(report), found)
    line = finding and finding["place"] and finding["place"]["line"]
    return judged(bool(finding) and fault.line in (None, line), found)


def losses_agree(reports: Reports) -> Verdict:
    default, kernels = reports.planted(reports.default), reports.planted(reports.kernels)
    if not default or not kernels:
        return failed("the fault was not found both ways")
    ours, measured = lost_percent(default), lost_percent(kernels)
    return judged(
        abs(ours - measured) <= LOSS_POINTS,
        f"{ours:.0f}% of the time by default, and {measured:.0f}% with --kernels",
    )


def nccl_is_whole(report: Any) -> Verdict:
    """NCCL marks its own calls, and launches one kernel for each all-reduce."""
    process = report["processes"][0]
    open_ranges = [phase["name"] for phase in process["phases"] if phase["unfinished"]]
    calls = [each for each in process["nccl"] if each["name"] == "ncclAllReduce"]
    count = sum(each["count"] for each in calls)
    launches = sum(each["launches"] for each in process["kernels"] if "AllReduce" in each["name"])
    ranks = {(each["rank"], each["ranks"]) for each in calls}
    return judged(
        bool(process["phases"]) and not open_ranges and 0 < count == launches and ranks == {(0, 2)},
        f"{count} all-reduces as (rank, of) {sorted(ranks)}, with {launches} launches; "
        f"ranges left open: {', '.join(open_ranges) or 'none'}",
    )


def judges(prefix: str, kind: str | None) -> dict[str, Callable[[Reports], Verdict]]:
    found: dict[str, Callable[[Reports], Verdict]] = {
        f"{prefix}/default": lambda reports: fault_is_found(reports, reports.default),
        f"{prefix}/kernels": lambda reports: fault_is_found(reports, reports.kernels),
    }
    return found if kind in (None, "memory_leak") else found | {f"{prefix}/loss": losses_agree}
