"""One PyTorch loop: as a troupe.Job, or under torchrun if it is given a log to write."""

import json
import os
import sys
import time
from itertools import count
from pathlib import Path

import torch

from torch_models import make_network, random_batch, with_padded_vocabulary
from torch_trainer import Trainer
from workloads import WORKLOADS, Mode

name, device, workers = sys.argv[1], sys.argv[2], int(sys.argv[3])
workload, log = WORKLOADS[name], Path(sys.argv[4]) if len(sys.argv) > 4 else None
if log:
    torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo")
network = make_network(with_padded_vocabulary(workload.model))
mode = Mode(compile="default" if name == "gpt2" else None, processes=workers if log else 1)
trainer = Trainer(network, workload, mode, device)
micro_batch = -(-workload.batch // workers)

if log:
    batch = trainer.place(random_batch(workload.model, micro_batch))
    for step in count(1):
        loss = trainer.step(batch)
        if step % workload.timings[device].window == 0 and os.environ["RANK"] == "0":
            with log.open("a") as file:
                print(json.dumps({"event": "step", "step": step, "loss": loss.item(), "time": time.time()}), file=file)
else:
    import troupe

    data = torch.utils.data.TensorDataset(*random_batch(workload.model, 16 * workload.batch))
    options = {"batch": workload.batch, "micro_batch": micro_batch, "steps": 10**9, "clip": workload.clip}
    job = troupe.Job(network, trainer.optimizer, data, **options)
    for batch in job:
        job.backward(trainer.forward(*trainer.place(batch)))
