"""Checks that each form of tokenizer gives transformers' ids for 10,000 varied strings, and its text for those ids.

Encoders' tokenizers also get pairs and a limit on the length. They answer as a run stores them, and transformers must
give the same ids again with that stored file, both alone and beside the model's other files, as in an export.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizer_encoders as encoders
from huggingface_hub import snapshot_download
from tokenizer_cases import PUBLISHED
from tokenizer_forms import NAMES, forms, texts, trained_tables, write_form
from transformers import AutoTokenizer, PreTrainedTokenizerFast

ROOT = Path(__file__).parents[2]
CODES = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]
ENCODERS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "dslim/bert-base-NER",  # It has only a vocab.txt.
]
FILES = ["tokenizer*.json", "special_tokens_map.json"]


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
        yield name, Path(snapshot_download(name, allow_patterns=FILES))


def encoder_folders(scratch: Path) -> Iterator[tuple[str, Path]]:
    shared = json.loads(Path(encoders.__file__).with_suffix(".json").read_text())["shared"]
    for name, files in encoders.forms().items():
        (scratch / name).mkdir()
        encoders.write_folder(files, shared, scratch / name)
        yield name, scratch / name
    for name in ENCODERS:
        yield name, Path(snapshot_download(name, allow_patterns=[*FILES, "config.json", "added*.json", "vocab.txt"]))


def words_of_vocabulary(tokenizer: Any, count: int) -> list[str]:
    """In all the scripts that it knows, also run together, in capitals and decomposed."""
    chance = random.Random(6)
    tokens = [name.removeprefix("##").replace("▁", " ") for name in sorted(tokenizer.get_vocab())]
    made = (chance.choice(["", "", " "]).join(chance.choices(tokens, k=chance.randrange(40))) for _ in range(count))
    return [chance.choice([text, text, text.upper(), unicodedata.normalize("NFD", text)]) for text in made]


def our_answers(asked: list[Any], *arguments: Path) -> list[Any]:
    lines = "".join(json.dumps(question) + "\n" for question in asked)
    done = subprocess.run([sys.argv[1], *arguments], input=lines.encode(), check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def ids_and_texts(tokenizer: Any, strings: list[str]) -> list[Any]:
    ids = tokenizer(strings, verbose=False).input_ids
    return [list(answer) for answer in zip(ids, tokenizer.batch_decode(ids), strict=True)]


def agree(name: str, asked: list[Any], ours: list[Any], theirs: list[Any]) -> bool:
    wrong = [ascii(question) for question, a, b in zip(asked, ours, theirs, strict=True) if a != b]
    example = f", such as {min(wrong, key=len)}" if wrong else ""
    print(f"tokenizer {name}: {len(wrong)} of {len(asked)} differ{example}", flush=True)
    return not wrong


def check(name: str, folder: Path, strings: list[str]) -> bool:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, clean_up_tokenization_spaces=False)
    return agree(name, strings, our_answers(strings, folder), ids_and_texts(tokenizer, strings))


def check_encoder(name: str, folder: Path, strings: list[str]) -> bool:
    tokenizer = AutoTokenizer.from_pretrained(folder, clean_up_tokenization_spaces=False)
    strings = [*encoders.texts(7, 2500), *words_of_vocabulary(tokenizer, 2500), *strings[5000:]]
    strings = strings if name in ENCODERS else strings[::5]
    cut = encoders.questions(strings[::4])
    with tempfile.TemporaryDirectory() as export:
        shutil.copytree(folder, export, ignore=shutil.ignore_patterns("*.safetensors", "*.bin"), dirs_exist_ok=True)
        stored = Path(export, "tokenizer.json")
        ours = our_answers([*strings, *cut], folder, stored)
        again = [PreTrainedTokenizerFast(tokenizer_file=str(stored)), AutoTokenizer.from_pretrained(export)]
    inputs = encoders.answers(tokenizer, cut)
    exported = [answer for loaded in again for answer in encoders.answers(loaded, cut)]
    gives_theirs = agree(name, [*strings, *cut], ours, ids_and_texts(tokenizer, strings) + inputs)
    return agree(f"{name}, exported", cut * 2, exported, inputs * 2) and gives_theirs


def main() -> bool:
    own = our_own_text()
    strings = varied_strings(own)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        corpus = own.splitlines(keepends=True)[::8] + strings[:7000:5]
        results = [check(name, folder, strings) for name, folder in folders(scratch, corpus)]
        results += [check_encoder(name, folder, strings) for name, folder in encoder_folders(scratch)]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
