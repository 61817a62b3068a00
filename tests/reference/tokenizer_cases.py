"""Writes tokenizers.json beside this file: small tokenizers, texts, and the ids that Hugging Face's `tokenizers` gives.

Needs tokenizers, and the hub for the two published tokenizers, of which only ids are kept.
"""

import json
import random
import struct
import zlib
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

PUBLISHED = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())

PARTS = [
    *["the", "The", " the", "there", " and", "in", "ing", "a", "aa", "aaa", "b", "ab", "'s", "'S", "'ll", "'re", "'"],
    *[
        " ",
        " ",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\x85",
        "\xa0",
        "\u180e",
        "\u2028",
        "\u3000",
        "\x1c",
        "\0",
        "\x04",
    ],
    *["1", "12", "2024", "\xb2", "\xbd", "\u0663", "\u2167", "\U00011de0", ".", "...", "!", "<", "|>", "_"],
    *["\xe9", "e\u0301", "\u00df", "\u4e16\u754c", "\u0436", "\U0001f600", "\u200d", "\ufeff", "\U0010ffff"],
    *["<|endoftext|>", "<|im_start|>", "<left>", "<right>", "<a b>", "<a", "b><a"],
]


def texts(seed: int, count: int) -> list[str]:
    chance = random.Random(seed)
    return ["".join(chance.choices(PARTS, k=chance.randrange(24))) for _ in range(count)]


def every_character() -> str:
    """Each character of the planes in use beside a letter, a digit and a sign. The test builds the same text."""
    codes = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]
    return "".join(f"a{chr(code)}1{chr(code)}!{chr(code)}" for code in codes)


def finished(tokenizer: Tokenizer, digits: bool | None, **options: bool) -> Tokenizer:
    level = pre_tokenizers.ByteLevel(**{"add_prefix_space": False} | options)
    tokenizer.pre_tokenizer = (
        level if digits is None else pre_tokenizers.Sequence([pre_tokenizers.Digits(digits), level])
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def trained(model: models.BPE, alphabet: list[str], digits: bool | None = None, **options: bool) -> Tokenizer:
    """It learns merges across the edges of words too, which show where text is cut."""
    tokenizer = finished(Tokenizer(model), None, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 180, initial_alphabet=alphabet, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.train_from_iterator(
        [text if alphabet else text.replace("\U0001f600", "") for text in texts(1, 400)], trainer
    )
    return finished(tokenizer, digits, **options)


def revealing(digits: bool | None) -> Tokenizer:
    """It merges a letter, a digit or a sign with whatever follows it in the same word."""
    merges = [(left, right) for left in "a1!" for right in BYTES]
    vocabulary = {token: number for number, token in enumerate(BYTES + [left + right for left, right in merges])}
    return finished(Tokenizer(models.BPE(vocabulary, merges)), digits)


def small_tokenizers() -> dict[str, Tokenizer]:
    added = trained(models.BPE(ignore_merges=True), BYTES, False, add_prefix_space=True)
    added.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True), "<a b>"])
    added.add_tokens(["<a", "b><a", "  ", "\n\n"])
    return {
        "like GPT-2": trained(models.BPE(), BYTES),
        "like SmolLM2": trained(models.BPE(), [], True),
        "added tokens": added,
        "unknown bytes": trained(models.BPE(unk_token="<|endoftext|>", fuse_unk=True), [], use_regex=False),
        "classes of characters": revealing(None),
        "classes of digits": revealing(False),
    }


def case(tokenizer: Tokenizer, samples: list[str], whole: bool) -> dict[str, Any]:
    found: dict[str, Any] = {
        "size": tokenizer.get_vocab_size(),
        "ids": [tokenizer.encode(text, add_special_tokens=False).ids for text in samples],
    }
    if whole:
        ids = tokenizer.encode(every_character(), add_special_tokens=False).ids
        found["crc32 of every character"] = zlib.crc32(struct.pack(f"<{len(ids)}i", *ids))
    return found


def main() -> None:
    samples = texts(2, 80)
    cases = {
        name: case(tokenizer, samples, name.startswith("classes")) | {"json": tokenizer.to_str()}
        for name, tokenizer in small_tokenizers().items()
    }
    cases |= {name: case(Tokenizer.from_pretrained(name), samples, True) for name in PUBLISHED}
    lines = (
        f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}"
        for name, value in ({"texts": samples} | cases).items()
    )
    Path(__file__).with_name("tokenizers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
