"""Generation from a model of Llama 3.2 1B's shape, beside what the bandwidth of the card's memory allows."""

import json
from collections.abc import Iterator
from pathlib import Path

import machine
from findings import Finding
from processes import BenchError, Program
from shapes import LLAMA_1B, key_width, multiplied_weights

BATCHES = (1, 64)
PROMPT, NEW = 128, 256  # Tokens.


def bytes_read(rows: int) -> float:
    """For one token of each row, in bf16: all matrices once, and each row's cache at its mean length."""
    cache = 2 * LLAMA_1B["layers"] * key_width(LLAMA_1B) * (PROMPT + NEW / 2)
    return float(2 * (multiplied_weights(LLAMA_1B) + rows * cache))


def measure(program: Path, device: str, scratch: Path) -> Iterator[Finding]:
    if not program.is_file():
        raise BenchError(f"is missing: {program}")
    for rows in BATCHES:
        with Program([program, device, LLAMA_1B["layers"], rows, PROMPT, NEW, 0], scratch / "output.txt", {}) as run:
            run.wait_for_success()
        (line,) = (line for line in run.output.read_text().splitlines() if line.startswith("{"))
        seconds = json.loads(line)["seconds_a_token"]
        yield Finding(f"batch {rows}: tokens a second", rows / seconds, digits=0)
        if card := machine.datasheet(device):
            share = 100 * bytes_read(rows) / card.bandwidth / seconds
            yield Finding(f"batch {rows}: % of what the bandwidth allows", share, at_least=60 if rows == 1 else None)
