"""Two NCCL ranks that share one GPU. The argument names what goes wrong, if anything."""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as multiprocessing

STEPS = 10


def decode_batch():
    time.sleep(0.2)  # slow


def run(rank, store, fault, looped):
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(500, 100).cuda())
    part, whole = torch.ones(1000, device="cuda"), torch.ones(2000, device="cuda")
    for _ in range(STEPS):
        if fault == "slow" and rank == 1:
            decode_batch()
        model(torch.ones(8, 500, device="cuda")).sum().backward()
        dist.all_reduce(whole)
        dist.all_gather_into_tensor(whole, part)
        dist.reduce_scatter_tensor(part, whole)
        (dist.recv if rank else dist.send)(part, 1 - rank)
        torch.cuda.synchronize()
    looped.set()
    if fault == "skip" and rank == 1:
        time.sleep(600)  # elsewhere
    if fault in ("skip", "size"):
        dist.all_reduce(torch.ones(1000 + rank * 10**6, device="cuda"))  # stuck
        torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "WORLD_SIZE": "2"}
    with tempfile.TemporaryDirectory() as folder:
        ranks, looped = [], multiprocessing.Event()
        for rank in range(2):
            # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
            os.environ |= {
                "NCCL_HOSTID": f"host{rank}",
                "RANK": str(rank),
                "TORCHELASTIC_RUN_ID": "two",
            }
            arguments = rank, f"{folder}/store", sys.argv[1], looped
            ranks.append(multiprocessing.Process(target=run, args=arguments))
            ranks[-1].start()
        looped.wait(60)
        for each in ranks:
            each.join(4)
        for each in ranks:
            each.kill()
