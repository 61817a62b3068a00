"""Tunes SmolLM2 on conversations and preferences, and holds the results to transformers', PEFT's and TRL's."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import peft
import torch
import torch.nn.functional as F
import transformers
import trl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 20
ADAMW = {"lr": 1e-4, "weight_decay": 0.0}
TOKENIZER = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)  # AutoTokenizer leaves out a step of its own.


def troupe(*arguments):
    done = subprocess.run([sys.argv[1], *map(str, arguments)], check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def write_job(folder, records, settings):
    place = Path(tempfile.mkdtemp(dir=folder))
    (place / "data.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    settings = {"model.from": MODEL, "data.kind": "chat", "data.path": "data.jsonl", "train.batch": 8} | settings
    (place / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return place / "job.toml"


def trained(job):
    """The run folder, and the loss of each step."""
    run = job.with_name("run")
    troupe("train", job, "--out", run)
    events = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return run, [event["loss"] for event in events if event["event"] == "step"]


def conversation(draw, turns):
    messages = [{"role": "system", "content": "Be brief."}] * draw.randrange(2)
    for _ in range(turns):
        a, b, thing = draw.randrange(500), draw.randrange(50), draw.choice(["cups of tea", "crêpes", "keys"])
        messages += [
            {"role": "user", "content": f"I have {a} {thing} and get {b} more. How many?"},
            {"role": "assistant", "content": f"That makes {a + b} {thing}." + " Enjoy!" * draw.randrange(3)},
        ]
    return messages


def load(name=MODEL):
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def mean_loss(model, conversations):
    """Over the assistant's tokens and their end of turn."""
    losses = []
    for messages in conversations:
        tokens = torch.tensor(TOKENIZER.apply_chat_template(messages, return_dict=False))
        each = F.cross_entropy(model(tokens[None]).logits[0, :-1], tokens[1:], reduction="none")
        for i, message in enumerate(messages):
            if message["role"] == "assistant":
                begin = len(TOKENIZER.apply_chat_template(messages[:i], add_generation_prompt=True, return_dict=False))
                end = len(TOKENIZER.apply_chat_template(messages[: i + 1], return_dict=False)) - 1  # A line feed.
                losses.append(each[begin - 1 : end - 1])
    return torch.cat(losses).mean()


def first_adapter(folder):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(load(), config)
    model.save_pretrained(folder / "first")
    return model


def full_batch(records):
    """Each step takes all records, so that their order does not matter."""
    settings = {f"optimizer.{key}": value for key, value in ADAMW.items()}
    return settings | {"train.steps": STEPS, "train.batch": len(records), "data.pack": False}


def furthest(ours, theirs):
    return max(abs(one / other - 1) for one, other in zip(ours, theirs, strict=True))


def check_evaluation(folder):
    draw = random.Random(0)
    conversations = [conversation(draw, 1 + i % 2) for i in range(200)]
    with torch.no_grad():
        theirs = mean_loss(load(), conversations).item()
    for pack in (True, False):
        job = write_job(folder, [{"messages": each} for each in conversations], {"data.pack": pack})
        ours = json.loads(troupe("eval", job, "--data", job.with_name("data.jsonl"), "--json"))["loss"]
        yield f"200 conversations, pack = {pack}: {ours:.6f} beside {theirs:.6f}", abs(ours - theirs), 1e-4


def check_lora(folder):
    draw = random.Random(1)
    conversations = [conversation(draw, 1) for _ in range(4)]
    model, theirs = first_adapter(folder), []
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], **ADAMW)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = mean_loss(model, conversations)
        loss.backward()
        optimizer.step()
        theirs.append(loss.item())
    records = [{"messages": each} for each in conversations]
    job = write_job(folder, records, full_batch(records) | {"model.from": str(folder / "first")})
    run, ours = trained(job)
    yield f"LoRA beside PEFT, from {theirs[0]:.4f} to {theirs[-1]:.4f}", furthest(ours, theirs), 0.01

    final = json.loads(troupe("eval", run, "--data", job.with_name("data.jsonl"), "--json"))["loss"]
    troupe("export", run, "--to", folder / "adapter", "--format", "peft")
    troupe("export", run, "--to", folder / "merged", "--dtype", "f32")
    with torch.no_grad():
        adapted = peft.AutoPeftModelForCausalLM.from_pretrained(folder / "adapter", dtype=torch.float32)
        yield "its adapter in PEFT", abs(mean_loss(adapted, conversations).item() - final), 1e-4
        yield "merged, in transformers", abs(mean_loss(load(folder / "merged"), conversations).item() - final), 1e-4


def check_dpo(folder):
    draw, records = random.Random(2), []
    for _ in range(2):
        *prompt, chosen = conversation(draw, 1)
        records.append({"prompt": prompt, "chosen": [chosen], "rejected": [conversation(draw, 1)[-1]]})
    # TRL would also train on the line feed that follows an end of turn.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    tokenizer.chat_template = tokenizer.chat_template.replace("'<|im_end|>' + '\n'", "'<|im_end|>'")
    (folder / "template.jinja").write_text(tokenizer.chat_template)
    settings = trl.DPOConfig(
        str(folder / "trl"),
        max_steps=STEPS,
        per_device_train_batch_size=len(records),
        learning_rate=2e-5,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        logging_steps=1,
        bf16=False,
        use_cpu=True,
        activation_checkpointing=False,
        save_strategy="no",
        disable_tqdm=True,
    )
    data = datasets.Dataset.from_list(records)
    trainer = trl.DPOTrainer(first_adapter(folder), args=settings, train_dataset=data, processing_class=tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    theirs = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    keys = {"data.kind": "preferences", "lora.from": str(folder / "first"), "optimizer.lr": settings.learning_rate}
    keys["data.template"] = str(folder / "template.jinja")
    ours = trained(write_job(folder, records, full_batch(records) | keys))[1]
    yield f"DPO beside TRL, from {theirs[0]:.4f} to {theirs[-1]:.4f}", furthest(ours, theirs), 0.01


if __name__ == "__main__":
    agree = True
    with tempfile.TemporaryDirectory() as scratch:
        for check in (check_evaluation, check_lora, check_dpo):
            for what, difference, bound in check(Path(scratch)):
                print(f"{what}: differs by {difference:.1e}, at most {bound}", flush=True)
                agree &= difference <= bound
    sys.exit(not agree)
