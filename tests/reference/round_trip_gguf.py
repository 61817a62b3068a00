"""Exports models as GGUF, and checks that llama.cpp gives transformers' ids, logits and greedy answer with them."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizer_forms import forms, trained_tables, write_form

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Name three fruits."]
TEXT = (Path(__file__).parents[2] / "docs/text.md").read_text()
PROMPT = "It's 12345 o'clock,  in the café!\n\nA sample is a window of `context` tokens. 世界 \U0001f600"

# The largest error of a logit, in standard deviations of the logits. llama.cpp rounds what its products read, too.
TOLERANCES = {"f32": 5e-3, "f16": 2e-2, "bf16": 0.15, "q8_0": 0.3}

LLAMA_3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA_3_ROPE |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75}
LONG_ROPE |= {"short_factor": [1, 1.5, 2, 2.5, 3, 4], "long_factor": [2, 3, 5, 8, 13, 21]}
GEMMA = {"head_dim": 32, "sliding_window": 8, "query_pre_attn_scalar": 12}
GEMMA_3_ROPES = {"full_attention": LINEAR_ROPE, "sliding_attention": {"rope_type": "default", "rope_theta": 300.0}}

# A family, the form of its tokenizer, and what its config.json has beyond the sizes.
SMALL_MODELS = [
    ("gpt2", "GPT-2", {}),
    ("llama", "Llama 2", {}),
    ("llama", "Llama 3", {"rope_parameters": LLAMA_3_ROPE, "head_dim": 32, "tie_word_embeddings": True}),
    ("llama", "SmolLM", {"rope_parameters": LINEAR_ROPE, "intermediate_size": 80}),
    ("mistral", "Mistral", {}),
    ("mistral", "tekken", {"head_dim": 32}),
    ("smollm3", "Llama 3", {"num_hidden_layers": 4}),
    ("qwen2", "Qwen", {}),
    ("qwen3", "Qwen", {"head_dim": 32}),
    ("gemma2", "Gemma", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}),
    ("gemma3_text", "Gemma", GEMMA | {"rope_parameters": GEMMA_3_ROPES, "sliding_window_pattern": 2}),
    ("phi3", "Phi-3", {"original_max_position_embeddings": 1024}),
    ("phi3", "Phi-3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 512}),
]


def run(program, *arguments):
    done = subprocess.run([program, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done.stdout.decode(errors="replace")


def llama_cpp(program, file, *arguments):
    return run(Path(sys.argv[2], f"llama-{program}"), "--model", file, "--no-escape", *arguments)


def exported(source, place, dtypes):
    """After a step of training: the folder for transformers, and a GGUF file for each dtype."""
    (place / "text.txt").write_text(TEXT)
    settings = {"model.from": str(source), "data.kind": "text", "data.path": "text.txt", "data.context": 32}
    settings |= {"train.steps": 1, "train.batch": 2, "optimizer.lr": 1e-6}
    (place / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    run(sys.argv[1], "train", place / "job.toml", "--out", place / "run")
    run(sys.argv[1], "export", place / "run", "--to", place / "tuned", "--dtype", "f32")
    for dtype in dtypes:
        run(sys.argv[1], "export", place / "run", "--to", place / dtype, "--format", "gguf", "--dtype", dtype)
    return place / "tuned", {dtype: place / dtype / "model.gguf" for dtype in dtypes}


def save_small_model(family, form, options, tables, folder):
    """Its weights are large enough for each to matter, and it has rows for more tokens than its tokenizer has."""
    folder.mkdir()
    write_form(form, tables, folder)
    sizes = {"vocab_size": 1280, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 1024, "bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    if family != "gpt2":
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 96}
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **sizes | options))
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.15)
    model.save_pretrained(folder)


def loaded(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return model, transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def same_ids(file, tokenizer, text):
    return json.loads(llama_cpp("tokenize", file, "--ids", "--prompt", text)) == tokenizer(text).input_ids


def error_of_logits(file, theirs):
    with tempfile.TemporaryDirectory() as folder:
        exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--ctx-size", 256]
        llama_cpp("debug", file, "--prompt", PROMPT, "--save-logits", "--logits-output-dir", folder, *exact)
        ours = np.fromfile(Path(folder, f"llamacpp-{file.stem}.bin"), np.float32)
    return np.abs(ours - theirs).max() / theirs.std()


def check_small_model(name, source):
    folder, files = exported(source, source.parent, TOLERANCES)
    model, tokenizer = loaded(folder)
    theirs = model(torch.tensor([tokenizer(PROMPT).input_ids])).logits[0, -1].numpy()
    errors = {dtype: error_of_logits(file, theirs) for dtype, file in files.items()}
    turns = f"Well{tokenizer.eos_token}\n".join([TEXT[:2000], PROMPT])
    # Without a chat template, Mistral's form is exported for plain text; see docs/gguf.md.
    ids_agree = same_ids(files["f16"], tokenizer, TEXT if name.endswith("Mistral") else turns)
    figures = ", ".join(f"{error:.4f} in {dtype}" for dtype, error in errors.items())
    print(f"GGUF of {name}: {'the same' if ids_agree else 'OTHER'} ids; logits are off by {figures}", flush=True)
    return ids_agree and all(errors[dtype] < TOLERANCES[dtype] for dtype in errors)


def check_chat_model(place):
    folder, files = exported(CHAT_MODEL, place, ["f16", "q8_0"])
    model, tokenizer = loaded(folder)
    agree = same_ids(files["f16"], tokenizer, TEXT + tokenizer.eos_token + PROMPT)
    for question in QUESTIONS:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt, do_sample=False, max_new_tokens=100)[0, prompt["input_ids"].shape[1] :]
        theirs = tokenizer.decode(tokens, skip_special_tokens=True)
        for dtype, file in files.items():
            chat = ["--jinja", "--single-turn", "--no-display-prompt", "--temp", 0, "--predict", 100]
            ours = llama_cpp("completion", file, "--prompt", question, *chat).split(" [end of text]")[0].strip()
            print(
                f"GGUF of {CHAT_MODEL} in {dtype}: {ours!r}; transformers: {'the same' if ours == theirs else theirs}"
            )
            agree &= ours == theirs or dtype == "q8_0"
    return agree


def main():
    transformers.logging.disable_progress_bar()
    tables = trained_tables(TEXT.splitlines(keepends=True), 600)
    all_forms = forms(tables)
    agree = True
    for family, form, options in SMALL_MODELS:
        with tempfile.TemporaryDirectory() as place:
            save_small_model(family, all_forms[form], options, tables, Path(place, "model"))
            agree &= check_small_model(f"{family} with the tokenizer of {form}", Path(place, "model"))
    with tempfile.TemporaryDirectory() as place:
        return check_chat_model(Path(place)) and agree


if __name__ == "__main__":
    with torch.no_grad():
        sys.exit(not main())
