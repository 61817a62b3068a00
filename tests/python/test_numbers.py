"""A job computes what a plain PyTorch loop does."""

import json
import re

import pytest
import torch
from harness import EXAMPLE
from safetensors.torch import load_file

# In place of the package: the same script as an ordinary loop, over the micro-batches that a job has recorded.
PLAIN = """
import json, torch

class Job:
    def __init__(self, model, optimizer, dataset, scheduler=None, clip=None, **_):
        self.parts = model, optimizer, dataset, scheduler, clip

    def __iter__(self):
        model, optimizer, dataset, scheduler, clip = self.parts
        batches, losses = {}, []
        for step, *indices in map(json.loads, open("order.jsonl")):
            batches.setdefault(step, set()).update(indices)
        for step in sorted(batches)[1 if 0 in batches else 0:]:
            optimizer.zero_grad()
            yield torch.utils.data.default_collate([dataset[index] for index in sorted(batches[step])])
            losses.append(self.loss)
            if clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            if scheduler:
                scheduler.step()
        torch.save((losses, model.state_dict()), "plain.pt")

    def log(self, **_):
        pass

    def backward(self, loss, count=1):
        (loss / count).backward()
        self.loss = loss.item() / count
"""
RECORD = "\n    print([job.step, *job.indices], file=open('order.jsonl', 'a'), flush=True)"


def expect_as_plain(scratch, source, workers):
    (scratch.folder / "job.py").write_text(
        re.sub(r"^for .* in job:$", lambda loop: loop[0] + RECORD, source, flags=re.MULTILINE)
    )
    process = scratch.run("run", workers, script="job.py").expect(0)
    (scratch.folder / "plain_job.py").write_text(PLAIN)
    (scratch.folder / "plain.py").write_text(source.replace("import troupe", "import plain_job as troupe"))
    scratch.python("plain.py").expect(0)
    losses, weights = torch.load(scratch.folder / "plain.pt")
    ours = [step["loss"] for step in scratch.events("run", "step")]
    print("the losses differ by", max(abs(a - b) for a, b in zip(ours, losses, strict=True)))
    assert ours == pytest.approx(losses, abs=1e-4)
    torch.testing.assert_close(load_file(scratch.folder / "run/model.safetensors"), dict(weights), atol=1e-3, rtol=0)
    return process


def test_the_example_on_three_workers_has_the_losses_of_a_plain_loop(scratch):
    process = expect_as_plain(
        scratch, "import torch; torch.backends.cudnn.allow_tf32 = False\n" + EXAMPLE.read_text(), 3
    )
    accuracy = scratch.events("run", "eval")[-1]["accuracy"]
    assert accuracy > 0.9
    assert process.output.count(f"the trained model gets {accuracy:.0%} right") == 1


def test_unused_tied_and_frozen_parameters_are_treated_as_in_a_plain_loop(scratch):
    source = """
import torch
import troupe
torch.manual_seed(0)
model = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in ("first", "rare", "frozen", "tied")})
model["tied"].weight = model["first"].weight
model["frozen"].requires_grad_(False)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, weight_decay=0.5)
job = troupe.Job(model, optimizer, [(torch.randn(4), i) for i in range(23)], batch=6, micro_batch=4, epochs=3, clip=0.1)
for inputs, numbers in job:
    y = model["tied"](model["frozen"](model["first"](inputs)))
    if (numbers == 7).any():
        y = torch.where(numbers[:, None] == 7, model["rare"](y), y)
    job.backward(y.square().mean())
"""
    expect_as_plain(scratch, source, 2)
    assert "frozen.weight" not in load_file(scratch.folder / "run/checkpoints/step-12/model.safetensors")


def test_a_step_that_is_not_finite_changes_nothing(scratch):
    before = "optimizer = torch.optim.AdamW(model.parameters(), fused=True); del options['scheduler']"
    scratch.write(before, "inputs = inputs * (float('nan') if job.step == 3 else 1)")
    for steps in (2, 3):
        scratch.run(steps, 1, "--set", f"train.steps={steps}").expect(0)
    assert [step.get("skipped", False) for step in scratch.events("3", "step")] == [False, False, True]
    for file in ("model.safetensors", "optimizer.safetensors"):
        assert (
            len({(scratch.folder / f"{steps}/checkpoints/step-{steps}" / file).read_bytes() for steps in (2, 3)}) == 1
        )


def test_a_peft_adapter_of_a_transformers_model_trains_and_loads(scratch):
    pytest.importorskip("peft")
    (scratch.folder / "net.py").write_text("""
import peft, torch, transformers
def make():
    sizes = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2, vocab_size=16)
    config = transformers.LlamaConfig(**sizes, tie_word_embeddings=True, initializer_range=0.2)
    base = transformers.LlamaForCausalLM(config)
    base.gradient_checkpointing_enable({"use_reentrant": False})
    return peft.get_peft_model(base.bfloat16(), peft.LoraConfig(target_modules="all-linear", lora_dropout=0.1)).train()
rows = [torch.arange(i, i + 5 + i % 4) % 16 for i in range(32)]
def collate(rows):
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    return transformers.BatchEncoding({"input_ids": labels.clamp(min=0), "labels": labels})
""")
    (scratch.folder / "train.py").write_text("""
import json, net, torch, troupe
from safetensors.torch import load_file
model = net.make()
optimizer = torch.optim.AdamW(model.parameters(), 0.02)
job = troupe.Job(model, optimizer, net.rows, collate=net.collate, batch=8, micro_batch=4, steps=20)
for batch in job:
    tokens = (batch["labels"][:, 1:] >= 0).sum()
    job.backward(model(**batch).loss * tokens, count=tokens)
other = net.make()
other.load_state_dict(load_file("run/model.safetensors"))
json.dump([each.eval()(**net.collate(net.rows)).loss.item() for each in (model, other)], open("losses.json", "w"))
""")
    scratch.run("run", 2).expect(0)
    trained, loaded = json.loads((scratch.folder / "losses.json").read_text())
    assert trained == loaded < scratch.events("run", "step")[0]["loss"] / 2
    assert all("lora_" in name for name in load_file(scratch.folder / "run/checkpoints/step-20/model.safetensors"))
