"""Trains a small model of each family of decoders, exports it, and checks that transformers gives Troupe's loss."""

import json
import sys
import tempfile
import tomllib
from pathlib import Path

import peft
import tokenizers
import torch
import torch.nn.functional as F
import transformers
from decoders import CONFIGS, random_model
from round_trip_tuning import troupe
from safetensors.torch import load_file

CONTEXT = 16
TEXT = "".join(f"Line {i}: {i * i} cups of tea.\n" for i in range(8))


def trained(folder, settings):
    """The run folder, and its loss on TEXT."""
    place = Path(tempfile.mkdtemp(dir=folder))
    (place / "valid.txt").write_text(TEXT)
    (place / "train.txt").write_text(TEXT.replace("Line", "Day"))
    data = {"kind": "text", "path": "train.txt", "valid": "valid.txt", "context": CONTEXT}
    settings = settings | {f"data.{key}": value for key, value in data.items()}
    settings |= {"train.steps": 3, "train.batch": 4, "optimizer.lr": 0.02}
    (place / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    troupe("train", place / "job.toml", "--out", place / "run")
    return place / "run", json.loads(troupe("eval", place / "run", "--json"))["loss"]


def exported(run, *flags):
    folder = Path(tempfile.mkdtemp(dir=run.parent))
    troupe("export", run, "--to", folder, *flags)
    return folder


def load(folder):
    options = {"dtype": torch.float32, "attn_implementation": "eager", "output_loading_info": True}
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    assert not any(report.values()), report
    return model


def byte_tokenizer():
    vocabulary = {letter: i for i, letter in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


def loss_of(model):
    tokens = torch.tensor(byte_tokenizer().encode(TEXT).ids)
    logits = torch.cat([model(inputs[None]).logits[0] for inputs in tokens[:-1].split(CONTEXT)])
    return F.cross_entropy(logits, tokens[1:]).item()


def differences(folder, name):
    base = folder / name
    random_model(CONFIGS[name] | {"vocab_size": 256}).bfloat16().save_pretrained(base)
    byte_tokenizer().save(str(base / "tokenizer.json"))
    run, ours = trained(folder, {"model.from": str(base)})
    yield "tuned", loss_of(load(exported(run, "--dtype", "f32"))) - ours

    sizes = tomllib.loads((run / "job.toml").read_text())["model"]
    keys = {f"model.{key}": value for key, value in sizes.items() if key not in ("from", "fingerprint")}
    run, ours = trained(folder, keys | {"data.tokenizer": str(base / "tokenizer.json")})
    yield "from its keys alone", loss_of(load(exported(run))) - ours

    final_norm = "transformer.ln_f" if name == "gpt2" else "model.norm"
    run, ours = trained(folder, {"model.from": str(base), "lora.rank": 2, "lora.train": final_norm})
    yield "as an adapter", loss_of(peft.PeftModel.from_pretrained(load(base), exported(run, "--format", "peft"))) - ours

    before, after = load_file(base / "model.safetensors"), load_file(exported(run) / "model.safetensors")
    assert {key: value.dtype for key, value in after.items()} == {key: value.dtype for key, value in before.items()}
    for key, values in before.items():
        is_trained = key.startswith(final_norm) or (values.dim() == 2 and (".layers." in key or ".h." in key))
        assert torch.equal(after[key], values) != is_trained, key


if __name__ == "__main__":
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    largest = 0.0
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in CONFIGS:
            found = dict(differences(Path(scratch), name))
            print(
                f"{name}: losses differ by",
                ", ".join(f"{abs(each):.0e} {what}" for what, each in found.items()),
                flush=True,
            )
            largest = max(largest, *map(abs, found.values()))
    sys.exit(not largest < 1e-4)
