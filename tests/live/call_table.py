"""The rows of include/call_rows.h, with names for their enums."""

import functools
import re
from typing import NamedTuple

from declarations import Declarations, Location, program_output
from harness import REPO

PER_THREAD_SUFFIXES = ("_ptsz", "_ptds")


def plain_name(symbol):
    """The name that a trace shows."""
    return re.sub(r"(_v\d)?(_ptsz|_ptds)?$", "", symbol)


class Row(NamedTuple):
    symbol: str
    group: str
    op: str
    direction: str
    element: int
    runtime: int
    arguments: list[tuple[str, Location]]

    @property
    def api(self):
        return "runtime" if self.symbol.startswith("cuda") else "driver"

    def symbols_in(self, defined, runtime=None):
        """Those of @defined that the row is for, in that version of the runtime."""
        if self.runtime not in (0, runtime):
            return []
        variants = (self.symbol + suffix for suffix in ("", *PER_THREAD_SUFFIXES))
        return [symbol for symbol in variants if symbol in defined]


def rows():
    """Those of CUDA."""
    return [row for row in all_rows() if row.group != "NCCL"]


@functools.cache
def all_rows():
    flags = [f"-I{REPO}/include"]
    vocabulary = Declarations(["call_table.h"], flags)
    group, op, direction, field, place = (
        {value: name.split("_", 1)[1] for name, value in vocabulary.enum(tag).items()}
        for tag in ("call_group", "call_op", "copy_direction", "call_field", "argument_place")
    )

    def parse_argument(text):
        role, where, *rest = map(int, text.split(","))
        return field[role], Location(place[where], *rest)

    def parse_row(symbol, *words):
        numbers = [int(word) for word in words[:5]]
        kinds = group[numbers[0]], op[numbers[1]], direction[numbers[2]]
        return Row(symbol, *kinds, *numbers[3:], [parse_argument(text) for text in words[5:]])

    source = (REPO / "tests/live/programs/print_rows.c").read_text()
    return [parse_row(*line.split()) for line in program_output(source, flags).splitlines()]
