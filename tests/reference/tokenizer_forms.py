"""Writes tokenizer_forms.json beside this file: small tokenizers in the forms that the families of models publish,
and the ids and texts that transformers gives with them."""

import json
import random
import tempfile
from pathlib import Path
from typing import Any

from tokenizer_cases import BYTES, PARTS
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

Json = dict[str, Any]

NAMES = ["<s>", "</s>", "<unk>", "<|begin_of_text|>", "<|eot_id|>", "<|im_end|>", "<tool_call>", "[INST]", "<|end|>"]
NAMES += ["<start_of_turn>", "<eos>", "<b>", "<unused7>", "<|user|>", "<|normal|>"]
MORE_PARTS = ["▁", "▁▁", "   ", "\n\n\n", "'T", "'\u017f", "HTTPServer", "/", "12345", "<0x41>", "\u212a", "\ufb01"]
MORE_PARTS += [
    "\u1112\u1161\u11ab",
    "a\u0323\u0301",
    "a\u0301\u0323",
    "a\u0301\u1dfa",
    "\U00011935\U00011930",
    "\u01c5",
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA_3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN = LLAMA_3.replace("{1,3}", "")
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES


def texts(seed: int, count: int) -> list[str]:
    chance = random.Random(seed)
    return ["".join(chance.choices(PARTS + MORE_PARTS + NAMES, k=chance.randrange(20))) for _ in range(count)]


def trained_tables(corpus: list[str], merges: int) -> dict[str, Json]:
    """A vocabulary of bytes and one of pieces. Their merges across the edges of words show where text is cut."""

    def train(samples: list[str], alphabet: list[str], step: Any) -> Json:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = step
        letters = len(alphabet) or 40 + merges // 20
        trainer = trainers.BpeTrainer(
            vocab_size=letters + merges, initial_alphabet=alphabet, limit_alphabet=letters, show_progress=False
        )
        tokenizer.train_from_iterator(samples, trainer)
        model: Json = json.loads(tokenizer.to_str())["model"]
        return model

    of_bytes = train(corpus, BYTES, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    of_bytes["vocab"].setdefault("Ġthere", len(of_bytes["vocab"]))  # No merge need lead to it.
    learnt = train(corpus, [], pre_tokenizers.Metaspace(split=False))["vocab"]
    pieces = dict.fromkeys([*NAMES[:3], *(f"<0x{byte:02X}>" for byte in range(256)), *learnt, "▁▁", "▁the"])
    # A vocabulary of SentencePiece has no merges. Its conversion lists every way to make each piece of two others.
    halves = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    return {
        "bytes": {"vocab": of_bytes["vocab"], "merges": [" ".join(pair) for pair in of_bytes["merges"]]},
        "pieces": {
            "vocab": {piece: number for number, piece in enumerate(pieces)},
            "merges": [[left, right] for left, right in halves if left in pieces and right in pieces],
        },
    }


def step(kind: str, **fields: Any) -> Json:
    return {"type": kind} | fields


def byte_level(regex: bool) -> Json:
    return step("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=regex)


def split(pattern: Json, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern=pattern, behavior=behavior, invert=invert)


def metaspace(scheme: str, cuts: bool) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=cuts)


def token(content: str, special: bool = True, **flags: bool) -> Json:
    unset = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"content": content, "special": special} | unset | flags


def form(table: str, tables: dict[str, Json], added: list[Json], bos: str | None, eos: str, **stages: Any) -> Json:
    """The files of a tokenizer, less its vocabulary and merges."""
    ids = dict(tables[table]["vocab"])
    listed = [entry | {"id": ids.setdefault(entry["content"], len(ids))} for entry in added]
    post = None
    if bos:
        single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
        special = {bos: {"id": bos, "ids": [ids[bos]], "tokens": [bos]}}
        post = step("TemplateProcessing", single=single, pair=single, special_tokens=special)
    if table == "bytes":
        post = step("Sequence", processors=[byte_level(True), post]) if post else byte_level(True)
    whole = {"version": "1.0", "added_tokens": listed, "post_processor": post} | stages
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": bos, "eos_token": eos}
    return {"tables": table, "tokenizer.json": whole, "tokenizer_config.json": config}


def forms_of_bytes(tables: dict[str, Json]) -> dict[str, Json]:
    def of(steps: list[Json], added: list[Json], bos: str | None, whole: bool = False, **stages: Any) -> Json:
        words = step("Sequence", pretokenizers=[*steps, byte_level(not steps or steps[0]["type"] == "Digits")])
        stages |= {"model": step("BPE", ignore_merges=whole), "pre_tokenizer": words, "decoder": byte_level(True)}
        return form("bytes", tables, added, bos, added[-1]["content"], **stages)

    llama = [token("<|begin_of_text|>"), token("<|eot_id|>")]
    qwen = [token("<|endoftext|>"), token("<tool_call>", False), token("<|im_start|>"), token("<|im_end|>")]
    others = [split({"Regex": r"\d\d"}, "Contiguous"), split({"String": "a"}, "MergedWithPrevious")]
    others += [split({"Regex": r"[^.!]"}, "MergedWithNext", True), split({"Regex": LLAMA_3[:-4]}, "Removed", True)]
    return {
        "GPT-2": of([], [token("<|endoftext|>", normalized=True)], None),
        "SmolLM": of([step("Digits", individual_digits=True)], qwen[2:], None),
        "Llama 3": of([split({"Regex": LLAMA_3})], llama, "<|begin_of_text|>", True),
        "Qwen": of([split({"Regex": QWEN})], qwen, None, normalizer=step("NFC")),
        "tekken": of([split({"Regex": TEKKEN})], [token("<s>"), token("[INST]"), token("</s>")], "<s>", True),
        "other splits": of(others, llama, None, normalizer=step("NFKD")),
    }


def forms_of_pieces(tables: dict[str, Json]) -> dict[str, Json]:
    marks = step("Replace", pattern={"String": " "}, content="▁")
    prefixed = step("Sequence", normalizers=[step("Prepend", prepend="▁"), marks])
    back = [step("Replace", pattern={"String": "▁"}, content=" "), step("ByteFallback"), step("Fuse")]
    stripped = step("Sequence", decoders=[*back, step("Strip", content=" ", start=1, stop=0)])
    usual = [token(name) for name in NAMES[:3]]

    def of(added: list[Json], eos: str = "</s>", falls_back: bool = True, fuses: bool = True, **stages: Any) -> Json:
        model = step("BPE", unk_token="<unk>", fuse_unk=fuses, byte_fallback=falls_back)
        return form("pieces", tables, added, "<s>", eos, **{"model": model, "decoder": stripped} | stages)

    phi = [usual[0], token("</s>", False, rstrip=True), usual[2], token("<|end|>", rstrip=True)]
    phi += [
        token("<|endoftext|>"),
        token("<|user|>", lstrip=True, rstrip=True),
        token("<|normal|>", False, normalized=True),
    ]
    gemma = [*usual, token("<eos>"), token("<start_of_turn>"), *(token(name, False) for name in ("<b>", "<unused7>"))]
    gemma += [token(run, False) for run in ("\n", "\n\n", "\n\n\n", "▁▁")]
    spaces = split({"String": " "}, "MergedWithPrevious")
    always, never = metaspace("always", True), metaspace("never", False)
    return {
        "Llama 2": of(usual, normalizer=prefixed),
        "Llama 2, normalized tokens": of([entry | {"normalized": True} for entry in usual], normalizer=prefixed),
        "Mistral": of([*usual, token("[INST]")], pre_tokenizer=metaspace("first", False)),
        "Phi-3": of(phi, "<|end|>", normalizer=prefixed),
        "Gemma": of(gemma, "<eos>", normalizer=marks, pre_tokenizer=spaces, decoder=step("Sequence", decoders=back)),
        "Metaspace, split": of(usual, falls_back=False, pre_tokenizer=always, decoder=always, normalizer=step("NFKC")),
        "Metaspace, never": of(usual, falls_back=False, fuses=False, pre_tokenizer=never, decoder=never),
    }


def forms(tables: dict[str, Json]) -> dict[str, Json]:
    return forms_of_bytes(tables) | forms_of_pieces(tables)


def write_form(made: Json, tables: dict[str, Json], folder: Path) -> None:
    whole = made["tokenizer.json"] | {"model": made["tokenizer.json"]["model"] | tables[made["tables"]]}
    (folder / "tokenizer.json").write_text(json.dumps(whole))
    (folder / "tokenizer_config.json").write_text(json.dumps(made["tokenizer_config.json"]))


def expected(made: Json, tables: dict[str, Json], samples: list[str], with_names: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        write_form(made, tables, Path(folder))
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    ids = tokenizer(samples).input_ids
    return made | {
        "size": len(tokenizer),
        "ids": ids,
        "decoded": tokenizer.batch_decode(ids),
        "plain ids": tokenizer(with_names, add_special_tokens=False, split_special_tokens=True).input_ids,
    }


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def main() -> None:
    chance = random.Random(1)
    corpus = ["".join(chance.choices(PARTS[:-7] + MORE_PARTS[:9], k=12)) for _ in range(400)]
    tables, samples, with_names = trained_tables(corpus, 120), texts(2, 32), "the " + " a".join(NAMES)
    head = {"texts": samples, "text with names": with_names, "tables": tables}
    lines = (
        f"{compact(name)}:{compact(expected(made, tables, samples, with_names))}"
        for name, made in forms(tables).items()
    )
    Path(__file__).with_suffix(".json").write_text(compact(head)[:-1] + ',"forms":{\n' + ",\n".join(lines) + "\n}}\n")


if __name__ == "__main__":
    main()
