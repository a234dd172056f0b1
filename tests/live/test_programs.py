"""Ordinary programs in C, CUDA and Python on NVIDIA's real libraries, with no GPU."""

import shutil
import subprocess

import pytest

import nvidia
from harness import installed, require
from stage import PROGRAMS

MEMORY = "0x7f0000001000"
STREAM = {"cuda_stream": "0x5000"}
LEGACY = {"cuda_stream": "0x1"}
PER_THREAD = {"cuda_stream": "0x2"}
FIRST_SHAPE = {"grid": [1, 2, 3], "block": [4, 5, 6], "shared_mem": 1024}
SECOND_SHAPE = {"grid": [7, 8, 9], "block": [10, 11, 12], "shared_mem": 2048}
# One has a per-thread form though it takes no stream, and the other the reverse.
SUFFIX_EXCEPTIONS = ("cudaMemcpy", "cudaMemcpyPeerAsync")

RUNTIME_CALLS = [
    ("cudaSetDevice", {"device": 3}),
    ("cudaLaunchKernel", {"kernel": "saxpy_stub", **FIRST_SHAPE, **STREAM}),
    ("cudaLaunchKernelExC", {"kernel": "saxpy_stub", **SECOND_SHAPE, **STREAM}),
    ("cudaStreamBeginCapture", STREAM),
    ("cudaStreamEndCapture", STREAM),
    ("cudaGraphLaunch", {"graph": "0x6000", **STREAM}),
    ("cudaMemcpy", {"bytes": 5 << 30, "direction": "HtoD"}),
    ("cudaMemcpy2DAsync", {"bytes": 300, "direction": "DtoH", **STREAM}),
    ("cudaMemcpy3DAsync", {"bytes": 128, "direction": "DtoD", **STREAM}),
    # To an array, whose element size the call does not show.
    ("cudaMemcpy3DAsync", {"direction": "DtoD", **STREAM}),
    ("cudaMemcpyPeerAsync", {"bytes": 4096, "direction": "PtoP", **STREAM}),
    ("cudaMemcpyBatchAsync", {"bytes": 123, "count": 2, "direction": "unknown", **STREAM}),
    ("cudaMemset3DAsync", {"pointer": MEMORY, "bytes": 120, **STREAM}),
    ("cudaMalloc", {"bytes": 1 << 20}),
    ("cudaMallocManaged", {"bytes": 300, "flags": 2}),
    ("cudaMallocAsync", {"bytes": 400, **STREAM}),
    ("cudaFree", {"pointer": MEMORY}),
    ("cudaStreamCreateWithFlags", {"flags": 1}),
    ("cudaEventCreateWithFlags", {"flags": 2}),
    ("cudaEventRecord", {"event": "0xe100", "cuda_stream": "0x0"}),
    ("cudaStreamWaitEvent", {"event": "0xe100", "flags": 0, **STREAM}),
    ("cudaEventSynchronize", {"event": "0xe200"}),
    ("cudaEventElapsedTime", {"start_event": "0xe100", "event": "0xe200"}),
    ("cudaStreamSynchronize", STREAM),
    ("cudaDeviceSynchronize", {}),
]

DRIVER_CALLS = [
    ("cuCtxSetCurrent", {"context": "0xc000"}),
    ("cuLaunchKernel", {"kernel": "0xf000", **FIRST_SHAPE, **LEGACY}),
    ("cuLaunchKernelEx", {"kernel": "0xf000", **SECOND_SHAPE, **PER_THREAD}),
    ("cuGraphLaunch", {"graph": "0x6000", **LEGACY}),
    ("cuMemcpyHtoDAsync", {"bytes": 5 << 30, "direction": "HtoD", **LEGACY}),
    ("cuMemcpy2DAsync", {"bytes": 300, "direction": "DtoH", **LEGACY}),
    ("cuMemsetD32Async", {"pointer": MEMORY, "bytes": 100, **LEGACY}),
    ("cuMemAlloc", {"bytes": 1 << 20}),
    ("cuMemAddressReserve", {"bytes": 1 << 21}),
    ("cuMemFree", {"pointer": MEMORY}),
    ("cuStreamCreate", {"flags": 1}),
    ("cuEventCreate", {"flags": 2}),
    ("cuEventRecord", {"event": "0xe100", **LEGACY}),
    ("cuStreamWaitEvent", {"event": "0xe100", "flags": 0, **PER_THREAD}),
    ("cuStreamSynchronize", LEGACY),
    ("cuCtxSynchronize", {}),
]


def record(session, command, how, env):
    if how == "launched":
        return session.launch(command, env=env).finish()
    process = session.spawn(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    run = session.attach(process.pid)
    process.communicate()
    assert process.returncode == 0
    return run.finish()


def assert_calls(trace, expected, result, per_thread=False):
    def shown(name, args):
        suffixed = per_thread and ("cuda_stream" in args) != (name in SUFFIX_EXCEPTIONS)
        return name, args | {"result": result} | ({"per_thread": True} if suffixed else {})

    calls = trace.calls()
    for call in calls:
        del call["args"]["correlation"]
    assert [(call["name"], call["args"]) for call in calls] == [shown(*call) for call in expected]
    assert trace.slices("gpu_event") == []


@pytest.mark.parametrize("runtime", nvidia.RUNTIMES)
@pytest.mark.parametrize(
    ("static", "per_thread", "how"),
    [
        (False, False, "launched"),
        (False, True, "attached"),
        (True, False, "attached"),
        (True, True, "launched"),
    ],
    ids=["shared", "shared-per-thread", "static", "static-per-thread"],
)
def test_a_c_program_on_the_runtime(session, stage, runtime, static, per_thread, how):
    program = stage.build("runtime_calls.c", runtime, static=static, per_thread=per_thread)
    trace = record(session, [program], how, stage.environment())
    assert_calls(trace, RUNTIME_CALLS, "cudaErrorNoDevice", per_thread)


@pytest.mark.parametrize("driver", nvidia.DRIVERS)
@pytest.mark.parametrize(("per_thread", "how"), [(False, "launched"), (True, "attached")])
def test_a_c_program_on_the_driver(session, stage, driver, per_thread, how):
    program = stage.build("driver_calls.c", driver, per_thread=per_thread)
    trace = record(session, [program], how, stage.environment(driver))
    assert_calls(trace, DRIVER_CALLS, "CUDA_ERROR_NOT_INITIALIZED", per_thread)


@pytest.mark.parametrize("driver", nvidia.DRIVERS)
@pytest.mark.parametrize("how", ["launched", "attached"])
def test_a_python_program_on_the_driver(session, stage, driver, how):
    command = [installed("bindings") / "bin/python", PROGRAMS / "driver_calls.py"]
    trace = record(session, command, how, stage.environment(driver))
    assert_calls(trace, DRIVER_CALLS, "CUDA_ERROR_NOT_INITIALIZED")


@pytest.fixture(scope="module")
def chevrons(stage):
    require(shutil.which("nvcc"), "no nvcc on PATH: run make test with micromamba")
    program = stage.folder / "chevrons"
    subprocess.run(["nvcc", PROGRAMS / "chevrons.cu", "-o", program], check=True)
    return program


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_each_launch_by_nvcc_counts_once_under_its_kernels_name(session, stage, chevrons, how):
    launches = record(session, [chevrons], how, stage.environment()).calls(name="cudaLaunchKernel")
    keys = ("kernel", "grid", "block", "shared_mem")
    assert [[launch["args"][key] for key in keys] for launch in launches] == [
        *[["void physics::advance<double, 4>(double*)", [10, 20, 1], [128, 1, 1], 64]] * 3,
        ["plain", [1, 1, 1], [32, 1, 1], 0],
    ]
