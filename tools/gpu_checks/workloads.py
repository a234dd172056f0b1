"""Runs the programs under the tracer, and gathers what the checks judge."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from gpu_checks import truth
from gpu_checks.comparison import Recording
from gpu_checks.slowdown import Rounds
from measuring.child import Child, Command
from measuring.tracer import Tracer

COMPARED_STEPS = 20
WARM_UP_ROUNDS = 3


@dataclass(frozen=True)
class Workload:
    """A program that answers as programs/serve.h describes."""

    name: str
    command: Command
    truth_source: str
    runs_simulated: bool = False


def workloads(kit: Path) -> list[Workload]:
    train_step = Path(__file__).parent / "programs/train_step.py"
    return [
        Workload("nvcc", [kit / "kernels-shared"], "CUPTI", runs_simulated=True),
        Workload("nvcc-stripped", [kit / "kernels-stripped"], "CUPTI"),
        Workload("cublas", [kit / "gemm"], "CUPTI"),
        Workload("pytorch", [sys.executable, train_step], "torch.profiler"),
    ]


@dataclass(frozen=True)
class Runner:
    """What goes into `saved` ends up in the archive."""

    tracer: Tracer
    environment: dict[str, str]
    simulated: bool
    scratch: Path
    saved: Path

    def record(self, workload: Workload, late: bool, name: str) -> Recording:
        """Traces some steps, attaching late or from the launch, beside their source of truth."""
        capture = self.saved / f"{name}.bgt"
        profile = self.saved / f"{name}.profile.json"
        log = self.scratch / f"{name}.log"
        request = (
            ["steps", COMPARED_STEPS] if self.simulated else ["truth", COMPARED_STEPS, profile]
        )
        environment = self.environment | {"SIMGPU_LOG": str(log)}
        if late:
            with Child(workload.command, environment) as child:
                with self.tracer.attached(child.reply()["pid"], capture):
                    window = child.ask(*request)
                child.finish()
        else:
            with self.tracer.launch(workload.command, capture, environment) as child:
                child.reply()
                window = child.ask(*request)
                child.finish()

        if self.simulated:
            actual = truth.from_simulator(log, window)
        else:
            document = json.loads(profile.read_bytes())
            actual = truth.from_profile(workload.truth_source, document, window)
        (self.saved / f"{name}.truth.json").write_text(json.dumps(asdict(actual)))
        return Recording(self.tracer.read(capture), actual)

    def time_rounds(self, workload: Workload, count: int, round_ms: int) -> Rounds:
        rounds = Rounds()
        with Child(workload.command, self.environment) as child:
            pid = child.reply()["pid"]
            steps = 1

            def step_ns() -> float:
                window = child.ask("steps", steps)
                return float((window["end_ns"] - window["begin_ns"]) / steps)

            # Each round sizes the next.
            for _ in range(WARM_UP_ROUNDS):
                steps = max(1, round(round_ms * 1e6 / step_ns()))
            rounds.never_traced = [step_ns() for _ in range(count)]
            captures = [self.scratch / f"round-{number}.bgt" for number in range(count)]
            for capture in captures:
                with self.tracer.attached(pid, capture):
                    rounds.traced.append(step_ns())
                rounds.afterwards.append(step_ns())
        # Not between rounds, where the pause would let the GPU's clocks fall.
        for trace in map(self.tracer.read, captures):
            rounds.lost_events += trace.lost_events
            rounds.fewest_calls = min(rounds.fewest_calls, len(trace.calls()))
        (self.saved / f"{workload.name}.rounds.json").write_text(json.dumps(asdict(rounds)))
        return rounds
