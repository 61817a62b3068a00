"""Checks that each form of tokenizer gives transformers' ids for 10,000 varied strings, and its text for those ids."""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizer_cases import PUBLISHED
from tokenizer_forms import NAMES, forms, texts, trained_tables, write_form
from transformers import PreTrainedTokenizerFast

ROOT = Path(__file__).parents[2]
CODES = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]


def our_own_text() -> str:
    """Prose, tables and code."""
    return "".join(file.read_text() for file in sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("cli/*.cpp")]))


def varied_strings(own: str) -> list[str]:
    """Mixtures of awkward parts, cuttings of real text, and every character of the planes in use among others."""
    chance = random.Random(3)
    strings = texts(4, 4000)
    for _ in range(3000):
        start = chance.randrange(len(own))
        ends = chance.choices(["", "", "", " ", "\n", *NAMES], k=2)
        strings.append(own[start : start + chance.randrange(200)].join(ends))
    between = ["", "", "a", "A", "1", " ", "!", "'", "\u0301", "\u0323"]
    for number in range(3000):
        codes = CODES[number * len(CODES) // 3000 : (number + 1) * len(CODES) // 3000]
        strings.append("".join(chr(code) + chance.choice(between) for code in codes))
    return strings


def folders(scratch: Path, corpus: list[str]) -> Iterator[tuple[str, Path]]:
    tables = trained_tables(corpus, 4000)
    for name, made in forms(tables).items():
        write_form(made, tables, scratch)
        yield name, scratch
    for name in PUBLISHED:
        yield name, Path(snapshot_download(name, allow_patterns=["tokenizer*.json", "special_tokens_map.json"]))


def differences(folder: Path, strings: list[str]) -> list[str]:
    lines = "".join(json.dumps(text) + "\n" for text in strings)
    output = subprocess.run([sys.argv[1], folder], input=lines.encode(), check=True, stdout=subprocess.PIPE).stdout
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, clean_up_tokenization_spaces=False)
    ids = tokenizer(strings).input_ids
    answers = zip(strings, output.splitlines(), ids, tokenizer.batch_decode(ids), strict=True)
    return [text for text, ours, *theirs in answers if json.loads(ours) != theirs]


def main() -> bool:
    own = our_own_text()
    strings = varied_strings(own)
    agree = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in folders(Path(scratch), own.splitlines(keepends=True)[::8] + strings[:7000:5]):
            wrong = differences(folder, strings)
            example = f", such as {min(wrong, key=len)!a}" if wrong else ""
            print(f"tokenizer {name}: {len(wrong)} of {len(strings)} strings differ{example}", flush=True)
            agree &= not wrong
    return agree


if __name__ == "__main__":
    sys.exit(not main())
