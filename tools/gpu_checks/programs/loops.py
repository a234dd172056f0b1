"""PyTorch loops, each healthy or with one fault planted at the line that says so.

A line of standard input names a loop. It is warmed up, an answer is printed, and it runs until the
next line comes.
"""

import itertools
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import torch

WIDTH = 2048
WARM_UP_S = 0.3
# About as many numbers as Python adds up in that time.
MILLISECOND = 50_000

Loop = Iterator[None]


class Training:
    """A step that takes an H100 11 ms, and the host far less to launch."""

    def __init__(self, rows: int = 8192, width: int = WIDTH) -> None:
        layers = [torch.nn.Linear(width, width) for _ in range(3)]
        self.model = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)
        self.batch = torch.randn(rows, width, device="cuda")

    def step(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.model(self.batch).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss


class Samples:
    def __init__(self, work: int) -> None:
        self.work = work

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> torch.Tensor:
        sum(range(self.work))  # planted: slow-loader
        return torch.full((WIDTH,), float(index % 7))


def never_waits() -> Loop:
    training = Training()
    while True:
        training.step()
        yield


def logs_seldom() -> Loop:
    training = Training()
    for number in itertools.count():
        loss = training.step()
        sum(range(4 * MILLISECOND))
        if number % 20 == 0:
            loss.item()
        yield


def loaded(work: int) -> Loop:
    training = Training()
    for rows in torch.utils.data.DataLoader(Samples(work), 8, num_workers=2, pin_memory=True):
        training.batch[:8].copy_(rows, non_blocking=True)
        training.step()
        yield


def graph() -> Loop:
    training = Training()
    with torch.cuda.stream(torch.cuda.Stream()):
        training.step()
    torch.cuda.synchronize()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        training.step()
    while True:
        captured.replay()
        torch.cuda.current_stream().synchronize()
        yield


def host_code() -> Loop:
    training = Training()
    while True:
        sum(range(30 * MILLISECOND))  # planted: host-code
        training.step().item()
        yield


def item() -> Loop:
    training = Training()
    while True:
        training.step().item()  # planted: item
        sum(range(4 * MILLISECOND))
        yield


def blocking_copy() -> Loop:
    training = Training()
    pageable = training.batch.cpu()
    while True:
        training.batch.copy_(pageable)  # planted: blocking-copy
        training.step()
        yield


def tiny_copies() -> Loop:
    training = Training(rows=512)
    rows = torch.randn(512, 16).pin_memory().unbind()
    targets = training.batch[:, :16].unbind()
    while True:
        for target, row in zip(targets, rows, strict=True):
            target.copy_(row)  # planted: tiny-copies
        training.step()
        yield


def allocation() -> Loop:
    training = Training()
    while True:
        training.step()
        torch.cuda.empty_cache()  # planted: allocation
        yield


def launches() -> Loop:
    state = torch.zeros(256, device="cuda")
    while True:
        for _ in range(500):
            state.add_(1)  # planted: launches
        torch.cuda.current_stream().synchronize()
        yield


def crowded_cpu() -> Loop:
    training = Training(rows=2048)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    rivals = [subprocess.Popen(["sha1sum", "/dev/zero"]) for _ in range(4)]
    try:
        while True:
            sum(range(2 * MILLISECOND))
            training.step()
            torch.cuda.current_stream().synchronize()
            yield
    finally:
        os.sched_setaffinity(0, allowed)
        for rival in rivals:
            rival.kill()
            rival.wait()


def leak() -> Loop:
    training = Training()
    history = []
    while True:
        for _ in range(4):
            training.step()
        # This takes a block from PyTorch's cache; any other line may be the one to ask for more.
        history.append(torch.zeros(96 << 20, dtype=torch.uint8, device="cuda"))
        yield


def at_the_power_limit() -> Loop:
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    while True:
        for _ in range(8):
            torch.mm(matrix, matrix)
        torch.cuda.current_stream().synchronize()
        yield


LOOPS: dict[str, Callable[[], Loop]] = {
    "never-waits": never_waits,
    "logs-seldom": logs_seldom,
    "quick-loader": lambda: loaded(0),
    "graph": graph,
    "slow-loader": lambda: loaded(8 * MILLISECOND),
    "host-code": host_code,
    "item": item,
    "blocking-copy": blocking_copy,
    "tiny-copies": tiny_copies,
    "allocation": allocation,
    "launches": launches,
    "crowded-cpu": crowded_cpu,
    "leak": leak,
    "power-limit": at_the_power_limit,
}


def run(name: str) -> None:
    loop = LOOPS[name]()
    next(loop)
    warm = time.monotonic() + WARM_UP_S
    while time.monotonic() < warm:
        next(loop)
    print(json.dumps({"pid": os.getpid()}), flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        next(loop)


def main() -> None:
    for line in sys.stdin:
        run(line.strip())
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
