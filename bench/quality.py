"""Whether FP8 and the bf16 optimizer learn as well as plain bf16: a small Llama's validation loss on real text."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

from findings import Finding
from processes import BenchError
from shapes import Section, decoder
from troupe_job import ENDLESS, TroupeJob, set_flags

SHAKESPEARE = Path(__file__).resolve().parent.parent / "examples" / "shakespeare" / "data" / "shakespeare.txt"
MODEL = decoder("llama", 6, 6, 2, 384, 1024, 256, 256)
BATCH, VALID, MOST_STEPS = 16, 0.1, 1500
SEEDS = (1, 2)
PLAIN = "plain bf16"
VARIANTS = {PLAIN: [], "FP8": ["train.precision=fp8"], "the bf16 optimizer": ["optimizer.precision=bf16"]}


def job_on(text: Path) -> dict[str, Section]:
    """At most two passes, so that the model cannot learn the text by heart."""
    steps = min(MOST_STEPS, max(1, int(2 * (1 - VALID) * text.stat().st_size / (BATCH * MODEL["context"]))))
    return {
        "model": MODEL,
        "data": {"kind": "text", "path": str(text.resolve()), "valid": VALID},
        "train": {"steps": steps, "batch": BATCH, "micro_batch": BATCH, "precision": "bf16", "clip": 1.0},
        "optimizer": {"kind": "adamw", "lr": 1e-3, "betas": [0.9, 0.95], "weight_decay": 0.1},
        "schedule": {"kind": "cosine", "warmup": steps // 10, "min_lr": 1e-4},
        "eval": {"every": ENDLESS},
        "cluster": {"dead_after": "10min"},
    }


def final_loss(run: TroupeJob) -> float:
    loss = run.wait_for(lambda: run.log.find("eval", 1))["loss"]
    if loss is None:
        raise BenchError("ended with a loss that is not finite")
    return float(loss)


def measure(troupe: Path, text: Path, device: str, scratch: Path) -> Iterator[Finding]:
    """The jobs share the device. A variant may exceed plain bf16 by 0.5%, or by as much as its seeds differ."""
    job = job_on(text)
    yield Finding("steps", job["train"]["steps"], digits=0)
    with ExitStack() as stack:

        def start(seed: int, settings: list[str]) -> TroupeJob:
            flags = set_flags([f"seed={seed}", *settings])
            return stack.enter_context(TroupeJob(troupe, job, device, 1, scratch, flags=flags))

        runs = {name: [start(seed, settings) for seed in SEEDS] for name, settings in VARIANTS.items()}
        plain = [final_loss(run) for run in runs[PLAIN]]
        spread = 100 * (max(plain) - min(plain)) / mean(plain)
        faults = []
        for name in VARIANTS:
            try:
                losses = [final_loss(run) for run in runs[name]]
            except BenchError as error:  # It does not cost the other variant's figures.
                faults.append(error)
                continue
            for seed, loss in zip(SEEDS, losses, strict=True):
                yield Finding(f"{name}: validation loss with seed {seed}", loss, digits=4)
            if name == PLAIN:
                yield Finding(f"{name}: % between the seeds", spread)
            else:
                yield Finding(f"{name}: % above {PLAIN}", 100 * (mean(losses) / mean(plain) - 1), max(0.5, spread))
    if faults:
        raise faults[0]
