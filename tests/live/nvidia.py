"""NVIDIA's real libraries, as tools/setup installs them."""

import functools
import subprocess

from declarations import Declarations
from harness import installed

RUNTIMES = (12, 13)
DRIVERS = (575, 595)
# The newest runtime that each driver serves.
RUNTIME_OF = dict(zip(DRIVERS, RUNTIMES, strict=True))


def toolkit(runtime):
    """The folder that holds include/ and lib/ for that major version."""
    return installed(f"cudart-{runtime}") / "targets/x86_64-linux"


def cupti(runtime):
    """The folder that holds CUPTI's include/ and lib/ for that major version."""
    return installed(f"cupti-{runtime}") / "targets/x86_64-linux"


def library(version):
    """The shared library of one of RUNTIMES or DRIVERS."""
    if version in RUNTIMES:
        return toolkit(version) / f"lib/libcudart.so.{version}"
    return installed(f"driver-{version}") / "cuda-compat/libcuda.so.1"


@functools.cache
def functions(path):
    """The functions that a shared library exports or a program holds, and their addresses."""
    table = ["--dynamic"] if ".so" in path.suffixes else []
    listing = subprocess.check_output(["nm", "--defined-only", *table, path], text=True)
    symbols = (line.split() for line in listing.splitlines())
    return {name.split("@")[0]: int(address, 16) for address, kind, name in symbols if kind in "Tt"}


@functools.cache
def headers(runtime):
    """Both APIs, with the older and per-thread forms that the libraries still export."""
    flags = ["-D__CUDA_API_VERSION_INTERNAL", f"-I{toolkit(runtime)}/include"]
    return Declarations(["cuda.h", "cuda_runtime_api.h"], flags)


@functools.cache
def result_names(api):
    """Each result's name by value, from the newest headers that have it."""
    tag = {"runtime": "cudaError", "driver": "cudaError_enum"}[api]
    return {value: name for v in RUNTIMES for name, value in headers(v).enum(tag).items()}
