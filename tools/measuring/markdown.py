"""Results as Markdown, ready for the manual."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)[0]
    kind = "virtual machine" if " hypervisor" in cpuinfo else "machine"
    return f"{os.cpu_count()}-core {model} {kind}, Linux {platform.release()}"
