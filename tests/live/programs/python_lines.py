"""Checks our reader of line tables, built as a library, against co_lines(). Prints a count."""

import argparse
import asyncio.base_events
import ctypes
import sys
import types
from pathlib import Path


class Lines(ctypes.Structure):
    _fields_ = (
        ("table", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("first_line", ctypes.c_int32),
        ("is_pairs", ctypes.c_bool),
    )


line_at = ctypes.CDLL(sys.argv[1]).python_line_at


def check(code):
    table = code.co_linetable
    lines = ctypes.byref(Lines(table, len(table), code.co_firstlineno, sys.version_info < (3, 11)))
    count = 0
    for start, end, line in code.co_lines():
        for offset in range(start, end, 2):
            assert line_at(lines, offset) == (line or 0), (code, offset)
            count += 1
    return count + sum(check(each) for each in code.co_consts if isinstance(each, types.CodeType))


far_apart = "while a:" + "\n" * 5000 + "    b = [" + "a, " * 400 + "]"
sources = [Path(module.__file__).read_text() for module in (argparse, asyncio.base_events)]
print(sum(check(compile(source, "source", "exec")) for source in [*sources, far_apart]))
