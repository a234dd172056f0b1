"""Runs bpftrace-gpu as a user would, and reads what it wrote."""

import json
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring.child import Child, Command, Environment, output_of, wait_until


@dataclass(frozen=True)
class Slice:
    """An exported slice, with its times on CLOCK_MONOTONIC."""

    category: str
    name: str
    start_ns: int
    duration_ns: int
    args: dict[str, Any]


@dataclass(frozen=True)
class Trace:
    slices: list[Slice]
    base_ns: int
    lost_events: int
    dropped_gpu_records: int = 0

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Trace":
        base_ns = int(document["otherData"]["monotonic_base_ns"])
        slices = [
            Slice(
                event["cat"],
                event["name"],
                base_ns + round(event["ts"] * 1000),
                round(event["dur"] * 1000),
                event.get("args", {}),
            )
            for event in document["traceEvents"]
            if event["ph"] == "X"
        ]
        other = document["otherData"]
        return cls(slices, base_ns, other["lost_events"], other.get("dropped_gpu_records", 0))

    def calls(self) -> list[Slice]:
        return [s for s in self.slices if s.category in ("cuda_runtime", "cuda_driver")]


@dataclass(frozen=True)
class Tracer:
    binary: Path

    @contextmanager
    def tracing(
        self, options: Command, output: Path, environment: Environment | None = None
    ) -> Iterator[Child]:
        """Traces for the length of the block. The files are whole once it ends."""
        with Child([self.binary, *options, "-f", "-o", output], environment) as tracer:
            wait_until(lambda: is_tracing(tracer), "the tracer to attach")
            yield tracer
            tracer.process.send_signal(signal.SIGINT)
            tracer.finish()

    def attached(self, pid: int, output: Path, *options: str) -> AbstractContextManager[Child]:
        return self.tracing([*options, "-p", pid], output)

    def launch(
        self,
        command: Command,
        output: Path,
        environment: Environment | None = None,
        options: Command = (),
    ) -> Child:
        """The command shares the tracer's input and output, so the result speaks for both."""
        return Child([self.binary, *options, "-f", "-o", output, "--", *command], environment)

    def agent_environment(self) -> dict[str, str]:
        """What makes a process carry the agent, dormant."""
        lines = output_of([self.binary, "env"]).splitlines()
        return {name: value for name, _, value in (line.partition("=") for line in lines)}

    def report(self, capture: Path) -> str:
        return output_of([self.binary, "report", capture])

    def summary(self, capture: Path) -> Any:
        return json.loads(output_of([self.binary, "report", "--json", capture]))

    def export(self, capture: Path, output: Path) -> None:
        output_of([self.binary, "export", capture, "-f", "-o", output])

    def read(self, capture: Path) -> Trace:
        exported = capture.with_suffix(".exported.json")
        self.export(capture, exported)
        document = json.loads(exported.read_bytes())
        exported.unlink()
        return Trace.from_json(document)


def is_tracing(tracer: Child) -> bool:
    if tracer.process.poll() is not None:
        raise tracer.failure()
    return any(line.startswith("Tracing ") for line in tracer.errors().splitlines())
