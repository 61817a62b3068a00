"""LoRA and QLoRA on one GPU, for a model of Llama 3 8B's shape that is loaded from shards of random weights."""

import json
import random
import shutil
import sys
from pathlib import Path

import machine
from disturbances import seconds_a_step
from findings import Finding
from processes import BenchError, Program
from troupe_job import ENDLESS, TroupeJob
from workloads import Section

GIB = 1 << 30
TOKENS = 2048


def write_conversations(file: Path) -> None:
    """Of 100 to 700 bytes, each of which is a token."""
    draw = random.Random(0)
    with file.open("w") as sink:
        for _ in range(400):
            prompt, completion = ("".join(draw.choices("abcdefgh ", k=draw.randrange(50, 350))) for _ in range(2))
            print(json.dumps({"prompt": prompt, "completion": completion}), file=sink)


def measure_job(troupe: Path, name: str, changes: dict[str, Section], scratch: Path) -> list[Finding]:
    job: dict[str, Section] = {
        "model": {"from": str(scratch / "model")},
        "lora": {"rank": 16},
        "data": {"kind": "random", "context": TOKENS},
        "train": {"steps": ENDLESS, "batch": 1, "precision": "bf16"},
        "checkpoint": {"every": ENDLESS},
        "eval": {"every": ENDLESS},
    }
    job = {section: keys | changes.get(section, {}) for section, keys in job.items()}
    idle = machine.gpu_bytes_in_use()
    with TroupeJob(troupe, job, "cuda", 1, scratch) as run:
        steps = run.steps_since(0, 15)
        used = machine.gpu_bytes_in_use() - idle
    shutil.rmtree(run.run)
    if any(step["loss"] is None for step in steps):
        raise BenchError(f"had a loss that is not finite under {name}")
    return [
        Finding(f"{name}: s to the first step", steps[0]["time"] - run.started),
        Finding(f"{name}: tokens a second", TOKENS / seconds_a_step(steps[5:])),
        Finding(f"{name}: GiB in nvidia-smi", used / GIB, at_most=9 if "quantize" in job["model"] else None),
    ]


def measure(troupe: Path, scratch: Path) -> list[Finding]:
    command = [sys.executable, Path(__file__).with_name("torch_llama_8b.py"), scratch / "model"]
    with Program(command, scratch / "weights.txt", {}) as writer:
        writer.wait_for_success()
    write_conversations(scratch / "chat.jsonl")
    jobs: dict[str, dict[str, Section]] = {
        "LoRA": {},
        "LoRA on packed conversations": {
            "data": {"kind": "chat", "path": str(scratch / "chat.jsonl"), "tokenizer": "bytes"}
        },
        "QLoRA with recomputation": {"model": {"quantize": "nf4"}, "train": {"gradient_checkpointing": True}},
    }
    return [finding for name, changes in jobs.items() for finding in measure_job(troupe, name, changes, scratch)]
