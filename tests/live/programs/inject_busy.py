"""What inject_busy.c does, in Python."""

import _ctypes
import ctypes
import os
import select
import signal
import sys
import threading
import time
import warnings

warnings.simplefilter("ignore")  # of forking with threads
runtime = ctypes.CDLL("libcudart.so.13")
libc = ctypes.CDLL(None)
ending = threading.Event()
handled = threading.Semaphore(0)


def allocate():
    blocks = [bytes([size % 256]) * size for size in range(600, 200000, 4001)]
    assert all(block[-1] == len(block) % 256 for block in blocks)


def send_signal():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    handled.acquire()
    time.sleep(0.001)


def load():
    _ctypes.dlclose(_ctypes.dlopen("libresolv.so.2"))


def load_and_fork():
    load()
    if not (child := os.fork()):
        load()
        os._exit(7)
    assert os.waitpid(child, 0) == (child, 7 << 8)


def sleep_in_turns():
    start = time.monotonic()
    # Python itself would hide an EINTR.
    assert (libc.usleep(1000), libc.poll(None, 0, 1)) == (0, 0)
    assert time.monotonic() - start >= 0.002


def use_cuda():
    memory = ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(64)) == 0
    assert runtime.cudaFree(memory) == 0
    time.sleep(0.002)


def repeat(job):
    while not ending.is_set():
        job()


use_cuda()
signal.signal(signal.SIGUSR1, lambda *_: handled.release())
jobs = [allocate, send_signal, load_and_fork, sleep_in_turns, use_cuda]
shift = os.getpid() % len(jobs)
threads = [threading.Thread(target=repeat, args=[job]) for job in jobs[shift:] + jobs[:shift]]
for thread in threads:
    thread.start()
print("ready", flush=True)
# With timeouts, as Python may miss a signal that comes just before it waits.
while not select.select([sys.stdin], [], [], 0.01)[0]:
    pass
ending.set()
for thread in threads:
    while thread.is_alive():
        thread.join(0.01)
print("done")
