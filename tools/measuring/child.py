"""A child process that is spoken to in lines, and never waited on for ever."""

import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from measuring import MeasurementError

Command = Sequence[str | int | Path]
Environment = Mapping[str, str]

TIMEOUT_S = 120


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise MeasurementError(f"waited {TIMEOUT_S} s for {what}")
        time.sleep(0.002)


class Child:
    """Runs a command, with `environment` added to ours, until the `with` block ends."""

    def __init__(self, command: Command, environment: Environment | None = None) -> None:
        self.name = Path(str(command[0])).name
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self._unread = b""
        # Told of a sudo caller, the tracer would write as that user, into a folder of root's.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_")}
        self.started_ns = time.monotonic_ns()
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env={**inherited, **(environment or {})},
            bufsize=0,
        )
        self.pid = self.process.pid

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, self._errors:
            self.process.kill()

    def errors(self) -> str:
        """Everything written to standard error so far."""
        descriptor = self._errors.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def failure(self) -> MeasurementError:
        """Describes the exit of a child that has closed its output or ended."""
        status = self.process.wait(TIMEOUT_S)
        last_words = " ".join(self.errors().split())[-400:]
        return MeasurementError(f"{self.name} ended with status {status}: {last_words}")

    def line(self) -> str:
        assert self.process.stdout
        while b"\n" not in self._unread:
            if not select.select([self.process.stdout], [], [], TIMEOUT_S)[0]:
                raise MeasurementError(f"{self.name} said nothing for {TIMEOUT_S} s")
            more = self.process.stdout.read(65536)
            if not more:
                raise self.failure()
            self._unread += more
        line, self._unread = self._unread.split(b"\n", 1)
        return line.decode(errors="replace")

    def send(self, *words: object) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        except BrokenPipeError:
            raise self.failure() from None

    def reply(self) -> Any:
        """The next line, which holds JSON."""
        return json.loads(self.line())

    def ask(self, *words: object) -> Any:
        self.send(*words)
        return self.reply()

    def finish(self) -> str:
        """Closes the child's input, expects it to succeed, and returns the rest of its output."""
        output, _ = self.process.communicate(timeout=TIMEOUT_S)
        if self.process.returncode:
            raise self.failure()
        return (self._unread + output).decode(errors="replace")


def output_of(command: Command, environment: Environment | None = None) -> str:
    with Child(command, environment) as child:
        return child.finish()
