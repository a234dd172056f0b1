"""The agent's own declarations of CUPTI, against NVIDIA's."""

import re
import subprocess

import pytest

import nvidia
from harness import REPO
from stage import C_FLAGS, PROGRAMS


@pytest.mark.parametrize("major", nvidia.RUNTIMES)
def test_the_agents_declarations_agree_with_the_headers(major):
    folders = [nvidia.cupti(major) / "include", nvidia.toolkit(major) / "include"]
    flags = [word for folder in folders for word in ("-isystem", folder)]
    command = ["gcc", *C_FLAGS, "-fsyntax-only", *flags, f"-I{REPO}/user"]
    assert subprocess.call([*command, PROGRAMS / "kernels_abi.c"]) == 0


@pytest.mark.parametrize("major", nvidia.RUNTIMES)
def test_the_real_library_has_every_function_that_the_agent_needs(major):
    needed = re.findall(r"^\tX\((\w+),", (REPO / "user/agent/cupti_abi.h").read_text(), re.M)
    exported = nvidia.functions(nvidia.cupti(major) / f"lib/libcupti.so.{major}")
    assert needed
    assert {f"cupti{name}" for name in needed} <= set(exported)
