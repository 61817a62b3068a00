"""examples/chat on the CPU beside PEFT and transformers. They take turns, so that drift hits all."""

import json
import os
import re
import signal
import statistics
import sys
import time
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import machine
from disturbances import living_workers, seconds_a_step
from findings import MIB, Finding
from processes import BenchError, Event, Log, Program
from shapes import Section
from steps import KEEP_MEMORY
from troupe_job import ENDLESS, TroupeJob

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "chat"
PROMPT = "Tell me a long story about a lighthouse keeper."
NEW_TOKENS = 64


def example_job(**train: object) -> dict[str, Section]:
    job = tomllib.loads((EXAMPLE / "job.toml").read_text())
    data = EXAMPLE / job["data"]["path"]
    if not data.is_file():
        raise BenchError(f"lacks {data}, which `./dev data chat` makes")
    changes = {"data": {"kind": "chat", "path": str(data)}, "train": job["train"] | train}
    return {name: job[name] for name in ("model", "lora", "optimizer")} | changes | {"cluster": {"dead_after": "10min"}}


def output_of(command: list[object], file: Path, environment: Mapping[str, str] = {}) -> list[Event]:
    with Program(command, file, environment) as program:
        program.wait_for_success()
    return [json.loads(line) for line in file.read_text().splitlines() if line.startswith("{")]


def generating(troupe: Path, model: str, scratch: Path) -> float:
    """Tokens a second."""
    flags = ["--prompt", PROMPT, "--tokens", NEW_TOKENS, "--temperature", 0, "--ignore-stop", "--device", "cpu"]
    (answer,) = output_of([troupe, "generate", model, "--json", *flags], scratch / "generated.txt")
    return float((len(answer["tokens"]) - 1) / answer["seconds"])


def speeds(troupe: Path, rounds: int, scratch: Path) -> list[Finding]:
    job, log = example_job(steps=ENDLESS), Log(scratch / "peer.jsonl")
    with TroupeJob(troupe, job, "cpu", 1, scratch) as run:
        run.steps_since(0, 1)
        run.stop()
    conversations = output_of([troupe, "show", run.file, "--json", "--samples", ENDLESS], scratch / "tokens.jsonl")
    rows = int(re.findall(r"(\d+) samples to train on", run.output.read_text())[0])
    tokens_a_step = job["train"]["batch"] * sum(len(each["tokens"]) for each in conversations) / rows
    adapter = next(run.run.glob("checkpoints/step-*/model.safetensors")).stat().st_size
    findings = [Finding("the adapter, MiB", adapter / MIB)]
    findings.append(Finding("a checkpoint, MiB", run.checkpoint_bytes() / MIB, at_most=3.1 * adapter / MIB))

    peer = [sys.executable, Path(__file__).with_name("torch_chat.py"), json.dumps(job), scratch / "tokens.jsonl"]
    environment = KEEP_MEMORY | {"OMP_NUM_THREADS": str(machine.cores())}
    training, generation = [], []
    with Program(
        [*peer, round(tokens_a_step), PROMPT, NEW_TOKENS, log.path], scratch / "peer.txt", environment
    ) as other:
        for number in range(1, rounds + 1):
            other.tell("go")
            other.wait_for(partial(log.find, "round", number))
            with TroupeJob(troupe, job, "cpu", 1, scratch) as run:
                training.append(tokens_a_step / seconds_a_step(run.steps_since(0, 6)[1:]))
            generation.append(generating(troupe, job["model"]["from"], scratch))

    for work, ours, aim in (("training", training, 1.3), ("generation", generation, 2)):
        reports = [report[work] for report in log.read("round")]
        peers = {name: statistics.median(report[name] for report in reports) for name in reports[0]}
        findings += [Finding(f"{work}: {name}, tokens a second", speed) for name, speed in peers.items()]
        findings.append(Finding(f"{work}: Troupe, tokens a second", statistics.median(ours)))
        findings.append(
            Finding(f"{work}: beside the best", statistics.median(ours) / max(peers.values()), at_least=aim)
        )
    return findings


def bytes_after_a_kill(troupe: Path, scratch: Path) -> Finding:
    job, digests = example_job(steps=6, batch=2, micro_batch=1, exact=True), []
    for kills in (False, True):
        with TroupeJob(troupe, job, "cpu", 2, scratch) as run:
            if kills:
                run.steps_since(0, 2)
                os.kill(living_workers(run, 2)[-1], signal.SIGKILL)
                run.change_since(time.time() - 1, "lost")
            digests.append(run.digest())
    return Finding("results of an exact job, with and without a kill", len(set(digests)), at_most=1)


def measure(troupe: Path, rounds: int, scratch: Path) -> list[Finding]:
    return [*speeds(troupe, rounds, scratch), bytes_after_a_kill(troupe, scratch)]
