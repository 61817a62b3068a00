"""One rank of PyTorch's side of the recovery benchmark: DDP under torchrun, resuming from its last checkpoint."""

import json
import os
import sys
import time
from itertools import count
from pathlib import Path

import torch

from torch_models import make_network, random_batch
from torch_trainer import Trainer
from workloads import WORKLOADS, Mode

CHECKPOINT_EVERY = 20


def main(device: str, folder: Path) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    os.environ["NCCL_HOSTID"] = f"rank-{rank}"  # NCCL refuses two ranks on one GPU unless they seem to be two hosts.
    torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo")

    workload = WORKLOADS["cnn"]
    network = make_network(workload.model)
    trainer = Trainer(network, workload, Mode(processes=ranks), device)
    torch.backends.cudnn.benchmark = False  # Tuning would lengthen each restart.
    batch = trainer.place(random_batch(workload.model, workload.batch // ranks))

    checkpoint, done = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["model"])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]

    (folder / f"{rank}.pid").write_text(str(os.getpid()))
    with (folder / "log.jsonl").open("a", buffering=1) as log:
        for step in count(done + 1):
            trainer.step(batch).item()
            if rank != 0:
                continue
            if step == done + 1:
                print(json.dumps({"event": "members", "time": time.time()}), file=log)
            print(json.dumps({"event": "step", "step": step, "time": time.time(), "workers": ranks}), file=log)
            if step % CHECKPOINT_EVERY == 0:
                state = {"model": network.state_dict(), "optimizer": trainer.optimizer.state_dict(), "step": step}
                torch.save(state, folder / "partial.pt")
                (folder / "partial.pt").replace(checkpoint)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
