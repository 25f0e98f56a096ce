"""Starts NCCL with one rank, and then opens a range of its own."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
ones = torch.ones(4, device="cuda")
dist.all_reduce(ones)
with torch.cuda.nvtx.range("later"):
    total = int(ones.sum())
dist.destroy_process_group()
print(total)
