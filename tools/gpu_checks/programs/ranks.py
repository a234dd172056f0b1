"""One of two ranks of a data-parallel job on NCCL: ranks.py RANK FILE_TO_MEET_AT.

Rank 1 is late. Each prints its pid once it is warm, and runs until rank 0's input ends.
"""

import json
import os
import select
import sys

import torch
import torch.distributed as dist
from loops import MILLISECOND, Training


def main() -> None:
    rank = int(sys.argv[1])
    # NCCL lets two ranks share a GPU only if it takes them to be on two hosts.
    os.environ |= {"NCCL_HOSTID": f"rank-{rank}", "NCCL_SOCKET_IFNAME": "lo"}
    dist.init_process_group("nccl", f"file://{sys.argv[2]}", rank=rank, world_size=2)
    training = Training(rows=1024, width=512)
    training.model = torch.nn.parallel.DistributedDataParallel(training.model)
    ended = torch.zeros(1, device="cuda")

    def step() -> bool:
        sum(range(30 * MILLISECOND * rank))  # planted: late-rank
        training.step()
        ended.fill_(not rank and bool(select.select([sys.stdin], [], [], 0)[0]))
        dist.all_reduce(ended)
        return not ended.item()

    for _ in range(5):
        step()
    print(json.dumps({"pid": os.getpid()}), flush=True)
    while step():
        pass
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
