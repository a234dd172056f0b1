"""tools/bench still runs. No figure is judged here."""

import os
import shutil
import subprocess

from harness import REPO, installed, require


def test_every_scenario_prints_its_table():
    require(os.geteuid() == 0, "BPF needs root: run sudo make test")
    require(shutil.which("bpftrace"), "no bpftrace: run tools/setup test")
    kernel = tuple(map(int, os.uname().release.split(".")[:2]))
    require(kernel >= (6, 6), "the empty probes need uprobe_multi, from Linux 6.6")
    installed("cudart-13")
    installed("driver-595")
    subprocess.run(["make", "-s", "-C", REPO, "bench-programs"], check=True)

    command = [REPO / "tools/bench", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    sections = done.stdout.split("\n### ")[1:]
    assert sections
    assert all("\n| --- |" in section for section in sections)
    assert "bpftrace-gpu recorded all" in done.stdout
