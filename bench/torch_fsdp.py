"""One process of FSDP2's side of the `fsdp` benchmark. It times each of its ways for each line of its input."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from shapes import Section
from torch_models import make_network, random_batch
from workloads import ADAMW

STEPS = 2


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), targets.flatten())


def make_step(model: Section, samples: int, compiled: bool, reshard: bool) -> Callable[[], None]:
    """As torchtitan does it: each block is compiled and sharded on its own."""
    network = make_network(model)
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    for block in network.model.layers:
        if compiled:
            block.compile()
        fully_shard(block, mesh=mesh, reshard_after_forward=reshard)
    fully_shard(network, mesh=mesh, reshard_after_forward=False)
    optimizer = torch.optim.AdamW(network.parameters(), lr=ADAMW["lr"], fused=True)
    loss_of = torch.compile(cross_entropy) if compiled else cross_entropy
    inputs, targets = random_batch(model, samples)

    def step() -> None:
        optimizer.zero_grad()
        loss = loss_of(network(inputs), targets)
        loss.backward()
        optimizer.step()
        assert loss.isfinite(), "the loss is not finite"

    step()
    return step


def seconds_of(step: Callable[[], None]) -> float:
    torch.distributed.barrier()
    began = time.perf_counter()
    for _ in range(STEPS):
        step()
    torch.distributed.barrier()
    return (time.perf_counter() - began) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=json.loads)
    parser.add_argument("samples", type=int, help="a step, in this process")
    parser.add_argument("log", type=Path, help="in a folder of its own")
    parser.add_argument("processes", type=int)
    parser.add_argument("rank", type=int)
    parser.add_argument("modes", nargs="+", choices=["eager", "compile"])
    args = parser.parse_args()

    meeting = args.log.with_name("rendezvous").as_uri()
    torch.distributed.init_process_group("gloo", meeting, rank=args.rank, world_size=args.processes)
    torch.manual_seed(args.rank)
    # Keeping the gathered weights for the backward pass takes more memory than `fully_sharded` does, but is faster.
    steps = {
        mode + ("" if reshard else ", keeping weights"): make_step(args.model, args.samples, mode == "compile", reshard)
        for mode in args.modes
        for reshard in (True, False)
    }
    for _ in sys.stdin:
        seconds = {name: seconds_of(step) for name, step in steps.items()}
        if args.rank == 0:
            with args.log.open("a") as log:
                print(json.dumps({"event": "round", "seconds": seconds}), file=log)


if __name__ == "__main__":
    main()
