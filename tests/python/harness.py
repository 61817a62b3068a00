"""Starts scripts as users do, and reads their run folders."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

DEADLINE = 180  # Seconds. Only a fault makes a test wait so long.
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "pytorch" / "train.py"

# It has dropout, BatchNorm, a schedule, random augmentation, a short last batch, and weights that it does not seed.
SCRIPT = """
import os, random, sys, torch, troupe
import torch.nn.functional as F
from torch import nn

class Noisy(torch.utils.data.Dataset):
    def __init__(self, count):
        self.inputs = torch.randn(count, 6, generator=torch.Generator().manual_seed(count))
    def __len__(self):
        return len(self.inputs)
    def __getitem__(self, index):
        return self.inputs[index] + 0.1 * torch.randn(6) * random.random(), int(self.inputs[index, 0] > 0)

hidden = nn.Linear(6, 600), nn.BatchNorm1d(600), nn.ReLU(), nn.Dropout(0.3), nn.Linear(600, 600)
model = nn.Sequential(*hidden, nn.Linear(600, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
options = dict(batch=20, micro_batch=4, steps=10**9, exact=True, clip=1.0, valid=Noisy(10), metrics={{"right": "max"}})
options["settings"] = {{"eval.every": 50, "cluster.dead_after": "5min"}}
options["scheduler"] = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)
{before}
job = troupe.Job(model, optimizer, Noisy(130), **options)
for inputs, targets in job:
{inside}
    logits = model(inputs)
    job.log(right=(logits.argmax(1) == targets).sum())
    job.backward(F.cross_entropy(logits, targets, reduction="sum"), count=len(targets))
print("after the loop")
{after}
"""


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Process(subprocess.Popen):
    def __init__(self, command, folder, file):
        self.file = file
        with file.open("w") as output:
            super().__init__(
                list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
            )

    @property
    def output(self):
        return self.file.read_text()

    def expect(self, code, *words):
        assert self.wait(DEADLINE) == code, self.output
        for word in words:
            assert word in self.output
        return self

    def until(self, look):
        end = time.monotonic() + DEADLINE
        while not (found := look()):
            assert self.poll() is None and time.monotonic() < end, self.output
            time.sleep(0.02)
        return found


class Scratch:
    """A folder with a script, and the processes that a test has started there."""

    def __init__(self, folder, device):
        self.folder, self.device, self.processes = folder, device, []

    def write(self, before="", inside="", after="", name="train.py"):
        inside = textwrap.indent(textwrap.dedent(inside), "    ")
        (self.folder / name).write_text(
            SCRIPT.format(before=textwrap.dedent(before), inside=inside, after=textwrap.dedent(after))
        )

    def python(self, *words):
        self.processes.append(
            Process([sys.executable, *words], self.folder, self.folder / f"{len(self.processes)}.txt")
        )
        return self.processes[-1]

    def troupe(self, *words):
        return self.python("-m", "troupe", *words)

    def run(self, out, workers, *flags, script="train.py"):
        return self.troupe("run", script, "--out", out, "--workers", workers, "--device", self.device, *flags)

    def events(self, out, kind):
        log = self.folder / out / "log.jsonl"
        lines = log.read_text().splitlines(keepends=True) if log.exists() else []
        return [
            event for event in (json.loads(line) for line in lines if line.endswith("\n")) if event["event"] == kind
        ]

    def await_training(self, process, out, workers):
        """Waits for a few new steps of so many workers, and returns their pids."""
        began = time.time()

        def look():
            steps = [
                step for step in self.events(out, "step")[-3:] if step["time"] > began and step["workers"] == workers
            ]
            if len(steps) < 3:
                return None
            pids = [worker["pid"] for worker in json.loads((self.folder / out / "status.json").read_text())["workers"]]
            return len(pids) == workers and all(Path(f"/proc/{pid}").exists() for pid in pids) and pids

        return process.until(look)

    def expect_undisturbed(self, out):
        """Takes a stopped run a little further, and compares it with a calm one on one worker."""
        end = ["--set", f"train.steps={self.events(out, 'step')[-1]['step'] + 3}"]
        for process in [self.run(out, 1, *end), self.run("calm", 1, *end)]:
            process.expect(0)
        for kind in ("step", "eval"):
            facts = [[(e["step"], e["loss"], e["right"]) for e in self.events(run, kind)] for run in (out, "calm")]
            assert facts[0] == facts[1] != []
        assert (self.folder / out / "model.safetensors").read_bytes() == (
            self.folder / "calm/model.safetensors"
        ).read_bytes()


@pytest.fixture
def scratch(tmp_path):
    made = Scratch(tmp_path, os.environ.get("TROUPE_TEST_DEVICE", "cpu"))
    yield made
    for process in made.processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
