"""What every scenario works with."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from measuring import BUILD, MeasurementError
from measuring.tracer import Tracer

PROGRAMS = BUILD / "bench"
DEPS = Path(os.environ.get("BPFTRACE_GPU_DEPS", "/var/cache/bpftrace-gpu"))

T = TypeVar("T")


@dataclass(frozen=True)
class Workload:
    """An action of programs/caller.c, and the calls that it passes through, outermost first."""

    title: str
    action: str
    calls: tuple[tuple[Path, str], ...]

    @property
    def libraries(self) -> list[Path]:
        return [library for library, _ in self.calls]

    def command(self) -> list[str | Path]:
        return [PROGRAMS / "caller", self.action, *reversed(self.libraries)]


SIMULATED_CALLS = (
    (BUILD / "simgpu/libcudart.so.13", "cudaLaunchKernel"),
    (BUILD / "simgpu/libcuda.so.1", "cuLaunchKernel"),
)
RUNTIME = Workload(
    "real runtime 13",
    "runtime-launch",
    ((DEPS / "cudart-13/targets/x86_64-linux/lib/libcudart.so.13", "cudaLaunchKernel"),),
)
DRIVER = Workload(
    "real driver 595",
    "driver-launch",
    ((DEPS / "driver-595/cuda-compat/libcuda.so.1", "cuLaunchKernel"),),
)
BOTH = Workload("real runtime and driver", "driver-launch", RUNTIME.calls + DRIVER.calls)
NESTED = Workload("simulated runtime and driver", "runtime-launch", SIMULATED_CALLS)
TIMED_STEPS = Workload("simulated timed steps", "timed-step", SIMULATED_CALLS)


@dataclass(frozen=True)
class Bench:
    tracer: Tracer
    scratch: Path
    quick: bool

    def rounds(self, count: int) -> int:
        return 2 if self.quick else count

    def scaled(self, amount: int) -> int:
        """A length of time, or a number of processes."""
        return max(1, amount // 20) if self.quick else amount

    def private(self, workload: Workload) -> Workload:
        """The workload on its own copies of its libraries: a probe belongs to a file."""
        folder = tempfile.mkdtemp(dir=self.scratch)
        for library in workload.libraries:
            if not library.exists():
                raise MeasurementError(
                    f"no {library}: run tools/setup test and make bench-programs"
                )
        calls = tuple((Path(shutil.copy(path, folder)), name) for path, name in workload.calls)
        return Workload(workload.title, workload.action, calls)


def interleaved(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Each contender once a round, in an order that rotates so that none is always first."""
    for number in range(rounds):
        first = number % len(contenders)
        yield from contenders[first:]
        yield from contenders[:first]
