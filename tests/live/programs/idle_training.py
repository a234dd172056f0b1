"""idle_training.py SCENE faulty|healthy [SECONDS]: a training loop, written as for PyTorch.

Like PyTorch, it never synchronises the device. It says when it is ready to be attached to.
"""

import itertools
import sys
import time

from framework import DataLoader, Model

SCENE, FAULTY = sys.argv[1], sys.argv[2] == "faulty"
SECONDS = float(sys.argv[3]) if sys.argv[3:] else 600


def decode(milliseconds):
    until = time.thread_time() + milliseconds / 1000
    while time.thread_time() < until:
        sum(range(20000))  # at: loader, threaded, host


def for_a_while(batches):
    print("ready", flush=True)
    until = time.monotonic() + SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < until, batches)


def loader(*, forks=True):
    batches = DataLoader(lambda: decode(30 if FAULTY else 1), forks=forks)
    model = Model()
    for _ in for_a_while(batches):
        model(15 if FAULTY else 40).item()


def threaded():
    loader(forks=False)


def host():
    model = Model()
    for _ in for_a_while(itertools.count()):
        loss = model(2 if FAULTY else 40)
        if FAULTY:
            loss.item()
        decode(15)
        loss.item()


def metrics():
    model = Model()
    for step in for_a_while(itertools.count(1)):
        decode(1)
        loss = model(4)
        if FAULTY or step % 20 == 0:
            loss.item()  # at: metrics


globals()[SCENE]()
