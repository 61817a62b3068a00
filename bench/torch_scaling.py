"""One process of PyTorch's side of the scaling benchmark: DistributedDataParallel, with a whole batch in each."""

import argparse
import json
from pathlib import Path

import torch

from torch_models import make_network, random_batch, with_padded_vocabulary
from torch_steps import time_windows
from torch_trainer import Trainer
from workloads import WORKLOADS, Mode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("log", type=Path, help="in a folder of its own")
    parser.add_argument("processes", type=int)
    parser.add_argument("rank", type=int)
    args = parser.parse_args()
    workload = WORKLOADS[args.workload]

    if args.processes > 1:
        meeting = args.log.with_name("rendezvous").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=args.rank, world_size=args.processes)
    torch.manual_seed(args.rank)
    network = make_network(with_padded_vocabulary(workload.model))
    trainer = Trainer(network, workload, Mode(processes=args.processes), "cpu")
    batch = trainer.place(random_batch(workload.model, workload.batch))
    windows = time_windows(lambda: trainer.step(batch), workload.timings["cpu"], on_gpu=False)
    if args.rank == 0:
        args.log.write_text(json.dumps({"event": "round", "windows": windows}) + "\n")


if __name__ == "__main__":
    main()
