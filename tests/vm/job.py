"""Computes in a function that test_kernels.py looks for."""

import time


def crunch():
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(range(1000))


crunch()
