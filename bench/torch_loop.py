"""One PyTorch loop: as a troupe.Job, or under torchrun if it is given a log to write."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from torch_models import make_network, random_batch, with_padded_vocabulary
from torch_steps import time_windows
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
    timing = workload.timings[device]
    windows = time_windows(
        lambda: trainer.step(batch),
        replace(timing, warmup=2 * timing.warmup, windows=2 * timing.windows),
        device == "cuda",
    )
    if os.environ["RANK"] == "0":
        log.write_text(json.dumps({"event": "windows", "seconds": windows}) + "\n")
else:
    import troupe

    data = torch.utils.data.TensorDataset(*random_batch(workload.model, 16 * workload.batch))
    options: dict[str, Any] = {
        "batch": workload.batch,
        "micro_batch": micro_batch,
        "steps": 10**9,
        "clip": workload.clip,
    }
    job = troupe.Job(network, trainer.optimizer, data, **options)
    for batch in job:
        job.backward(trainer.forward(*trainer.place(batch)))
