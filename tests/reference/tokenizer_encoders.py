"""Writes tokenizer_encoders.json beside this file: the folders of small tokenizers in the forms that encoders have, and
the ids, types and texts that transformers' AutoTokenizer gives with them.

Needs sentencepiece and protobuf, to compile the map of characters.
"""

import io
import json
import random
import struct
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizer_cases import PARTS, every_character
from tokenizer_forms import MORE_PARTS, compact, trained_tables
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

Json = dict[str, Any]
Question = tuple[str, str | None, int]

OF_BERT = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
OF_ROBERTA = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
WORDS = [*PARTS[:-7], *MORE_PARTS, " ", " ", " the", "THE", "\xc9", "\u0130", "\u039f\u03a3", "\uff21", "\uff21\u0301"]
WORDS += ["\xad", "\ufffd", "\u200b", "\x0b", "$", "\xbf", ",", " do not", "\u0915\u093f", "\u0e19\u0e49\u0e33"]
WORDS += ["\U0001f469\u200d\U0001f4bb", "\U0001f1eb\U0001f1f7", "\u0600", "\uff76\uff9e", "\U0002b820"]
ODD_WORDS = [*OF_BERT, *OF_ROBERTA, "[cls]", " <mask> ", "##a", "New Word", "new word", "a" * 100, "\xe9" * 101]

# Keys of several characters, one that begins another, and replacements of every length.
RULES = {"\uff21": "A", "\uff21\u0301": "\xc1", "e\u0301": "\xe9", "\ufb01": "fi", "\xa0": " ", "\n": " ", "\x04": ""}


def texts(seed: int, count: int) -> list[str]:
    chance = random.Random(seed)
    return ["".join(chance.choices(WORDS * 2 + ODD_WORDS, k=chance.randrange(16))) for _ in range(count)]


def questions(strings: list[str]) -> list[Question]:
    """Texts alone, in pairs and paired with themselves, at lengths that leave from no room to plenty."""
    chance = random.Random(5)
    return [
        (text, chance.choice([None, text, *chance.choices(strings, k=3)]), chance.choice([*range(4, 32), 64, 65, 512]))
        for text in strings
    ]


def answers(tokenizer: Any, asked: list[Question]) -> list[list[list[int]]]:
    # Only in a batch does transformers take an empty second text for one.
    made = (
        tokenizer([a], None if b is None else [b], truncation=True, max_length=longest, return_token_type_ids=True)
        for a, b, longest in asked
    )
    return [[one.input_ids[0], one.token_type_ids[0]] for one in made]


def character_map(folder: Path) -> bytes:
    rules = folder / "rules.tsv"
    lines = ("\t".join(" ".join(f"{ord(letter):X}" for letter in side) for side in rule) for rule in RULES.items())
    rules.write_text("\n".join(lines) + "\n")
    model = io.BytesIO()
    options = {"model_type": "char", "normalization_rule_tsv": str(rules), "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["a b"]), model_writer=model, **options)
    return bytes(sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap)


def common_parts(words: list[str], count: int) -> list[tuple[str, int]]:
    parts = (word[at : at + length] for word in words for length in range(1, 5) for at in range(len(word)))
    return Counter(parts).most_common(count)


def word_piece(corpus: list[str]) -> Tokenizer:
    words = " ".join(corpus + [text.lower() for text in corpus]).split()
    parts = [part for part, _ in common_parts(words, 150) if part.isprintable()]
    names = [*OF_BERT, *parts, *(f"##{part}" for part in parts[:100])]
    tokenizer = Tokenizer(models.WordPiece({name: number for number, name in enumerate(names)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(OF_BERT)
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def unigram(corpus: list[str], charsmap: bytes) -> Tokenizer:
    """Its scores are few, so that many paths are equally good."""
    parts = common_parts(["▁" + word for word in " ".join(corpus).split()], 200)
    scored = [(name, 0.0) for name in OF_ROBERTA[:4]] + [(part, count.bit_length() - 14.0) for part, count in parts]
    tokenizer = Tokenizer(models.Unigram(scored, unk_id=3))
    tokenizer.add_special_tokens([*OF_ROBERTA[:4], AddedToken("<mask>", lstrip=True)])
    spaces = [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Precompiled(charsmap), *spaces])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s> <s>:2", pair="$B:1 </s> $A </s>:1 <s>:2", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def shared_files() -> dict[str, str]:
    """The large ones, which several forms have."""
    chance = random.Random(1)
    corpus = ["".join(chance.choices(WORDS, k=12)) for _ in range(400)]
    with tempfile.TemporaryDirectory() as folder:
        pieces = unigram(corpus, character_map(Path(folder)))
    bert, other = word_piece(corpus), word_piece(corpus)
    bert.enable_truncation(6)
    bert.enable_padding(length=40)
    other.normalizer = normalizers.Sequence(
        [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
    )
    other.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    other.post_processor = None
    table = trained_tables(corpus, 60)["bytes"]
    return {
        "bert": bert.to_str(),
        "other steps": other.to_str(),
        "unigram": pieces.to_str(),
        "vocab.txt": "".join(bert.id_to_token(number) + "\n" for number in range(bert.get_vocab_size())),
        "vocab.json": compact({name: number for number, name in enumerate([*OF_ROBERTA, *table["vocab"]])}),
        "merges.txt": "\n".join(["#version: 0.2", *table["merges"], ""]),
    }


def forms() -> dict[str, Json]:
    """Their files by name. A string stands for one of the shared files."""

    def of(files: Json, family: str, **settings: Any) -> Json:
        return files | {"config.json": {"model_type": family}, "tokenizer_config.json": settings}

    bert, pieces = {"tokenizer.json": "bert"}, {"tokenizer.json": "unigram"}
    older, of_bytes = {"vocab.txt": "vocab.txt"}, {"vocab.json": "vocab.json", "merges.txt": "merges.txt"}
    as_written = {"tokenizer_class": "PreTrainedTokenizerFast"}
    decoder = {"4": {"content": "<mask>", "lstrip": True, "special": True}, "999": {"content": "new word"}}
    return {
        "BERT": of(bert, "bert"),
        "BERT, cased": of(bert, "distilbert", do_lower_case=False, truncation_side="left"),
        "BERT, with accents": of(bert, "bert", strip_accents=False, tokenize_chinese_chars=False),
        "BERT, as written": of(bert, "bert", do_lower_case=False, **as_written),
        "BERT, older files": of(older | {"added_tokens.json": {"New Word": 999}}, "bert"),
        "WordPiece, other steps": of({"tokenizer.json": "other steps"}, "bert", **as_written),
        "RoBERTa, older files": of(of_bytes, "roberta"),
        "RoBERTa, with a space": of(of_bytes, "roberta", add_prefix_space=True, added_tokens_decoder=decoder),
        "XLM-RoBERTa": of(pieces, "bert", tokenizer_class="XLMRobertaTokenizerFast"),
        "Unigram, as written": of(pieces, "xlm-roberta", additional_special_tokens=["[SEP]", "a"], **as_written),
    }


def write_folder(files: Json, shared: dict[str, str], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_text(shared[content] if isinstance(content, str) else json.dumps(content))


def expected(files: Json, shared: dict[str, str], asked: list[Question]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        write_folder(files, shared, Path(folder))
        tokenizer = AutoTokenizer.from_pretrained(folder, clean_up_tokenization_spaces=False)
    inputs = answers(tokenizer, asked)
    decoded = [tokenizer.decode(ids) for ids, _ in inputs]
    return {"files": files, "size": len(tokenizer), "inputs": inputs, "decoded": decoded}


def revealing(normalizer: Any, pre_tokenizer: Any) -> Json:
    """Its tokens spell the bytes of the words that these two make, with a space before each word."""
    names = {name: number for number, name in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(names, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizer, pre_tokenizers.ByteLevel(use_regex=False)])
    ids = tokenizer.encode(every_character()).ids
    return {"json": tokenizer.to_str(), "crc32": zlib.crc32(struct.pack(f"<{len(ids)}i", *ids))}


def main() -> None:
    shared, asked = shared_files(), questions(texts(2, 40))
    accents = normalizers.Sequence([normalizers.StripAccents(), normalizers.Lowercase()])
    characters = [
        revealing(normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
        revealing(accents, pre_tokenizers.WhitespaceSplit()),
    ]
    head = {"questions": asked, "shared": shared, "every character": characters}
    lines = (f"{compact(name)}:{compact(expected(files, shared, asked))}" for name, files in forms().items())
    Path(__file__).with_suffix(".json").write_text(compact(head)[:-1] + ',"forms":{\n' + ",\n".join(lines) + "\n}}\n")


if __name__ == "__main__":
    main()
