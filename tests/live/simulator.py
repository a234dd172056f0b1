"""A pytest plugin whose `simulator` fixture runs programs on a copy of the simulated GPU."""

import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from harness import BUILD, REPO, environment, require
from stage import C_FLAGS, PROGRAMS

SOURCES = REPO / "tests/simgpu"
LIBRARIES = (
    "libcuda.so.1",
    "libcudart.so.13",
    "libcudart_static.a",
    "libnccl.so.2",
    "libnccl_static.a",
)


class Truth:
    """The simulator's log; docs/simulator.md lists the members."""

    def __init__(self, path):
        lines = [SimpleNamespace(**json.loads(line)) for line in path.read_text().splitlines()]
        self.work = [line for line in lines if line.type == "work"]
        self.records = {line.id: line for line in lines if line.type == "record"}
        self.reads = [line for line in lines if line.type == "elapsed"]
        self.cupti = [line.what for line in lines if line.type == "cupti"]
        self.calls = {line.name: line.count for line in lines if line.type == "calls"}


class Simulator:
    def __init__(self, folder, log):
        self.folder = folder
        self._log = log
        if not folder.exists():
            assert (BUILD / "simgpu").exists(), "no build/simgpu: run make simgpu"
            folder.mkdir()
            for name in LIBRARIES:
                shutil.copy(BUILD / "simgpu" / name, folder)

    def environment(self, **settings):
        """With settings such as drift_ppm=100."""
        named = {f"SIMGPU_{name.upper()}": value for name, value in settings.items()}
        return environment(LD_LIBRARY_PATH=self.folder, SIMGPU_LOG=self._log, **named)

    def build(self, source, *flags, runtime="libcudart.so.13"):
        """Compiles a file of programs/. A .cu file is linked as for a real GPU."""
        program = self.folder / "".join([source.split(".")[0], *flags, "-", runtime[-1]])
        if program.exists():
            return program
        if source.endswith(".cu"):
            require(shutil.which("nvcc"), "no nvcc on PATH")
            command = ["nvcc", "-cudart", "shared", PROGRAMS / source]
        else:
            libraries = [self.folder / runtime, self.folder / "libcuda.so.1", "-pthread", "-ldl"]
            command = ["gcc", *C_FLAGS, f"-I{SOURCES}", PROGRAMS / source, *libraries]
        subprocess.run([*command, *flags, "-o", program], check=True)
        return program

    @staticmethod
    def shown(output):
        """The handles that sim_scenes printed, by label."""
        return dict(re.findall(r"^(\S+) (0x[0-9a-f]+)$", output, re.MULTILINE))

    def truth(self):
        """Once the program has exited."""
        return Truth(self._log)


@pytest.fixture
def simulator(stage, tmp_path_factory):
    return Simulator(stage.folder / "simgpu", tmp_path_factory.mktemp("truth") / "truth.jsonl")
