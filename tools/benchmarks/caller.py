"""Drives programs/caller.c."""

from dataclasses import dataclass
from pathlib import Path

from measuring import MeasurementError
from measuring.child import Child

FLAT_OUT = 0
PACED = 20_000


@dataclass(frozen=True)
class Round:
    actions: int
    mean_ns: float


class Caller:
    """The action has been done once by the time that this exists; `actions` counts the rest."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self.pid: int = child.reply()["pid"]
        self.actions = 0

    def start(self, milliseconds: int, rate: int) -> None:
        self.child.send("run", milliseconds, rate)

    def wait(self) -> Round:
        done = Round(**self.child.reply())
        self.actions += done.actions
        return done

    def run(self, milliseconds: int, rate: int) -> Round:
        self.start(milliseconds, rate)
        return self.wait()

    def probed_site(self, library: Path, symbol: str) -> tuple[int, int]:
        """The offsets in the file and in the function at which a tracer has put its breakpoint."""
        function = self.child.ask("locate", library, symbol)
        in_memory = bytes.fromhex(function["code"])
        with library.open("rb") as file:
            file.seek(function["offset"])
            on_disk = file.read(len(in_memory))
        for index, (now, before) in enumerate(zip(in_memory, on_disk, strict=True)):
            if now != before:
                return function["offset"] + index, index
        raise MeasurementError(f"{symbol} is not probed")
