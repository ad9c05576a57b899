"""Time PyTorch's AdamW step with the batch split evenly under DDP on Gloo, and print its median in ms.

python bench/time_ddp.py gpt 2
"""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from workloads import WORKLOADS


def run(rank: int, ranks: int, name: str, folder: str) -> None:
    torch.manual_seed(0)
    workload = WORKLOADS[name]
    model = workload.model()
    x, y = workload.samples(workload.batch // ranks)
    if x.dim() == 4:  # PyTorch's faster layout for convolutions
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    if ranks > 1:
        dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    seconds = []
    for _ in range(2 + max(3, workload.steps // 5)):
        start = time.perf_counter()
        optimizer.zero_grad()
        workload.loss_of(model(x), y).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        print(1e3 * statistics.median(seconds[2:]), flush=True)
    if ranks > 1:
        dist.barrier()
        os._exit(0)  # Gloo's threads can abort the process while Python shuts down


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as meeting:
        count = int(sys.argv[2])
        torch.multiprocessing.spawn(run, (count, sys.argv[1], meeting), nprocs=count)
