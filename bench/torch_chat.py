"""PEFT's and transformers' side of the `chat` benchmark. It times each of its ways for each line of its input."""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import peft
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from shapes import Section

STEPS = 4
IGNORED = -100
Conversation = tuple[Tensor, Tensor]  # The tokens, and the next token where that is trained.


def batches(file: Path, size: int) -> Iterator[list[Conversation]]:
    """Each has at most so many tokens."""
    records = [json.loads(line) for line in file.read_text().splitlines() if line.startswith("{")]
    random.Random(0).shuffle(records)
    batch: list[Conversation] = []
    for record in cycle(records):
        tokens = torch.tensor(record["tokens"])
        if sum(len(other) for other, _ in batch) + len(tokens) > size:
            yield batch
            batch = []
        batch.append((tokens, tokens.where(torch.tensor(record["trained"]), IGNORED).roll(-1)))


def make_training(
    job: dict[str, Section], data: Iterator[list[Conversation]], size: int, way: str
) -> Callable[[], float]:
    """Every way spares the head the tokens that are not trained. Packed rows have one length, for the compiler."""
    base = transformers.AutoModelForCausalLM.from_pretrained(job["model"]["from"], dtype=torch.float32)
    lora = peft.LoraConfig(r=job["lora"]["rank"], lora_alpha=job["lora"]["alpha"], target_modules="all-linear")
    parameters = [each for each in peft.get_peft_model(base, lora).train().parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=job["optimizer"]["lr"], fused=True)
    for block in base.model.layers if "compiled" in way else []:
        block.compile()

    def step() -> int:
        inputs, wanted = zip(*next(data), strict=True)
        if way == "padded":
            tokens, positions = pad_sequence(list(inputs), batch_first=True), None
            targets = pad_sequence(list(wanted), batch_first=True, padding_value=IGNORED)
        else:
            padding = (0, size - sum(map(len, inputs)))
            tokens, targets = (
                F.pad(torch.cat(inputs), padding)[None],
                F.pad(torch.cat(wanted), padding, value=IGNORED)[None],
            )
            positions = F.pad(torch.cat([torch.arange(len(each)) for each in inputs]), padding)[None]
        states = base.model(tokens, position_ids=positions, use_cache=False).last_hidden_state
        optimizer.zero_grad()
        F.cross_entropy(base.lm_head(states[targets != IGNORED]), targets[targets != IGNORED]).backward()
        torch.nn.utils.clip_grad_norm_(parameters, job["train"]["clip"])
        optimizer.step()
        return sum(map(len, inputs)) if way == "padded" else size  # A better packing would fill the row.

    def tokens_a_second() -> float:
        began = time.perf_counter()
        return sum(step() for _ in range(STEPS)) / (time.perf_counter() - began)

    step()
    return tokens_a_second


class Clock(transformers.StoppingCriteria):
    """Notes when each token is there."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, *_: Any, **__: Any) -> bool:
        self.times.append(time.perf_counter())
        return False


def make_generation(name: str, prompt: str, count: int, dtype: torch.dtype) -> Callable[[], float]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    inputs = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")

    def tokens_a_second() -> float:
        clock = Clock()
        model.generate(**inputs, min_new_tokens=count, max_new_tokens=count, do_sample=False, stopping_criteria=[clock])
        return (count - 1) / (clock.times[-1] - clock.times[0])

    return tokens_a_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=json.loads)
    parser.add_argument("conversations", type=Path, help="from troupe show --json")
    parser.add_argument("size", type=int, help="tokens a step")
    parser.add_argument("prompt")
    parser.add_argument("count", type=int, help="tokens to generate")
    parser.add_argument("log", type=Path)
    args = parser.parse_args()

    data = batches(args.conversations, args.size)
    ways = {
        "training": {
            f"PEFT, {way}": make_training(args.job, data, args.size, way)
            for way in ("padded", "packed", "packed and compiled")
        },
        "generation": {
            f"transformers, {name}": make_generation(args.job["model"]["from"], args.prompt, args.count, dtype)
            for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16))
        },
    }
    for _ in sys.stdin:
        speeds = {work: {name: way() for name, way in each.items()} for work, each in ways.items()}
        with args.log.open("a") as log:
            print(json.dumps({"event": "round"} | speeds), file=log)


if __name__ == "__main__":
    main()
