"""idle_loader.py faulty|healthy: a training loop that forked workers feed, as PyTorch's do.

It reads the loss at each step, and never synchronises the device. It says when it is ready to be
attached to, and runs until it is ended.
"""

import ctypes
import multiprocessing
import sys
import time

FAULTY = sys.argv[1] == "faulty"
WORKERS = 2


def decode(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(20000))  # at: loader


def work(batches):
    while True:
        decode(0.03 if FAULTY else 0.001)
        batches.put("batch")


def next_batch(batches):
    return batches.get()


def train(batches):
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel, weights = (ctypes.c_void_p() for _ in range(4))
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), b"")
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z4step11nanoseconds")
    cuda.cuMemAlloc_v2(ctypes.byref(weights), ctypes.c_size_t(4))
    nanoseconds, loss = ctypes.c_uint64(2_000_000 if FAULTY else 40_000_000), ctypes.c_float()
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(nanoseconds))
    print("ready", flush=True)
    while True:
        next_batch(batches)
        assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
        cuda.cuMemcpyDtoHAsync_v2(ctypes.byref(loss), weights, ctypes.c_size_t(4), None)
        cuda.cuStreamSynchronize(None)


def main():
    forking = multiprocessing.get_context("fork")
    batches = forking.Queue(4)
    for _ in range(WORKERS):
        forking.Process(target=work, args=(batches,), daemon=True).start()
    train(batches)


main()
