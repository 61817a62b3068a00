"""What the steps of `llama-8b-lora` leave out: a base that is loaded from shards, packed rows, and the least memory."""

import json
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import machine
from disturbances import seconds_a_step
from findings import GIB, Finding
from processes import BenchError, Program
from shapes import Section
from troupe_job import TroupeJob, changed, job_for
from workloads import WORKLOADS

LORA = WORKLOADS["llama-8b-lora"]


def write_conversations(file: Path) -> None:
    """Of 100 to 700 bytes, each of which is a token."""
    draw = random.Random(0)
    with file.open("w") as sink:
        for _ in range(400):
            prompt, completion = ("".join(draw.choices("abcdefgh ", k=draw.randrange(50, 350))) for _ in range(2))
            print(json.dumps({"prompt": prompt, "completion": completion}), file=sink)


def measure_job(troupe: Path, name: str, job: dict[str, Section], device: str, scratch: Path) -> Iterator[Finding]:
    idle = machine.gpu_bytes_in_use()
    with TroupeJob(troupe, job, device, 1, scratch) as run:
        steps = run.steps_since(0, 15)
        used = machine.gpu_bytes_in_use() - idle
    shutil.rmtree(run.run)
    if any(step["loss"] is None for step in steps):
        raise BenchError(f"had a loss that is not finite under {name}")
    tokens = job["train"]["batch"] * job["data"]["context"]
    yield Finding(f"{name}: s to the first step", steps[0]["time"] - run.started)
    yield Finding(f"{name}: tokens a second", tokens / seconds_a_step(steps[5:]), digits=0)
    yield Finding(f"{name}: GiB in nvidia-smi", used / GIB, at_most=9 if "quantize" in job["model"] else None)


def measure(troupe: Path, device: str, scratch: Path) -> Iterator[Finding]:
    script, folder = Path(__file__).with_name("torch_save_llama.py"), scratch / "model"
    with Program([sys.executable, script, json.dumps(LORA.model), device, folder], scratch / "saved.txt", {}) as writer:
        writer.wait_for_success()
    write_conversations(scratch / "chat.jsonl")
    loaded = job_for(LORA, device, 1) | {
        "model": {"from": str(folder)},
        "data": {"kind": "random", "context": LORA.model["context"]},
    }
    jobs: dict[str, dict[str, Section]] = {
        "LoRA on packed conversations": {
            "data": {"kind": "chat", "path": str(scratch / "chat.jsonl"), "tokenizer": "bytes"}
        },
        "QLoRA with recomputation": {
            "model": {"quantize": "nf4"},
            "train": {"batch": 1, "micro_batch": 1, "gradient_checkpointing": True},
        },
    }
    for name, changes in jobs.items():
        yield from measure_job(troupe, name, changed(loaded, changes), device, scratch)
