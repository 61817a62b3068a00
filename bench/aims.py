"""How fast and how lean Troupe's steps are meant to be."""

from dataclasses import dataclass

from findings import Finding
from step_results import Result, fastest


@dataclass(frozen=True)
class Aim:
    workload: str
    speed: float  # At least so many times that of the trainer's fastest mode.
    trainer: str = "pytorch"
    on: str = ""  # The trainer's workload, if it is another.
    lean: bool = False  # In no more memory than that mode.


AIMS = {
    "cpu": [Aim("tiny-gpt", 1.35)],
    "cuda": [
        Aim("gpt2", 1.25),
        Aim("resnet50", 1.25, lean=True),
        Aim("vit-b", 1.15),
        Aim("qwen-0.5b", 1.15, lean=True),
        Aim("llama-1b", 1.15, lean=True),
        Aim("qwen-1.5b", 1.15, lean=True),
        Aim("llama-1b-fp8", 1.25, "troupe", on="llama-1b"),
        Aim("llama-1b-fp8", 1.2),
        Aim("qwen-1.5b-fp8", 1.25, "troupe", on="qwen-1.5b"),
        Aim("qwen-1.5b-fp8", 1.2),
        Aim("llama-8b-lora", 1.12, lean=True),
        Aim("llama-8b-lora-fp8", 1.45, on="llama-8b-lora"),
        Aim("llama-8b-qlora", 0.8, "troupe", on="llama-8b-lora"),
    ],
}


def findings(results: list[Result], device: str) -> list[Finding]:
    """For each aim of which both sides were timed."""
    found = []
    for aim in AIMS[device]:
        ours, other = fastest(results, aim.workload, "troupe"), fastest(results, aim.on or aim.workload, aim.trainer)
        if not ours or not other:
            continue
        over = f"over {aim.trainer}'s {aim.on}".rstrip()
        found.append(Finding(f"{aim.workload}: speed {over}", other.seconds / ours.seconds, at_least=aim.speed))
        if aim.lean and other.memory:
            found.append(Finding(f"{aim.workload}: memory {over}", ours.memory / other.memory, at_most=1))
    if (llama := fastest(results, "llama-1b", "troupe")) and len(llama.first_steps) > 1:
        found.append(Finding("llama-1b: s to the first step, with warm caches", llama.first_steps[1], at_most=5))
    return found
