"""What a reader of the manual brings: data, job files, earlier runs, and tiny stand-ins for the hub's models."""

import json
import random
import shutil
import struct
import subprocess
import sys

TOPICS = ["card", "refund", "login"]
TABLE_DATA = 'data = {kind = "csv", path = "table.csv", label = "label", valid = 0.2}\ntrain.batch = 16\n'
CHAT_DATA = 'data = {kind = "chat", path = "chats.jsonl", valid = 0.1}\ntrain.batch = 2\n'
CHAT_MODEL = 'model = {kind = "llama", layers = 1, heads = 2, width = 64, context = 256}\n'
JOBS = {
    "table.toml": 'model.kind = "mlp"\ncheckpoint.best = "loss"\n' + TABLE_DATA,
    "chat.toml": CHAT_MODEL + CHAT_DATA,
    "chat-without-model.toml": CHAT_DATA,
    "text.toml": """
        model = {kind = "gpt2", layers = 1, heads = 2, width = 128, context = 32}
        data = {kind = "text", path = "articles.jsonl", valid = 0.1}
        train.batch = 4
    """,
    "tickets.toml": """
        model = {kind = "bert", layers = 1, heads = 2, width = 32, context = 64}
        data = {path = "tickets.csv", text = "message", label = "topic", tokenizer = "bytes"}
        train.batch = 8
    """,
    "photos.toml": """
        model = {kind = "resnet", depth = 18}
        data = {kind = "images", path = "photos", size = 32}
        train.batch = 4
    """,
}
# All of a PyTorch script but its loop.
MODEL_SCRIPT = """
import torch, troupe
import torch.nn.functional as F

dataset = torch.utils.data.TensorDataset(torch.randn(512, 8), torch.randint(2, (512,)))
model = torch.nn.Linear(8, 2)
optimizer = torch.optim.AdamW(model.parameters())
"""
STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "chat",
    "Qwen/Qwen3-0.6B": "chat",
    "sentence-transformers/all-MiniLM-L6-v2": "tickets",
    "timm/resnet18.a1_in1k": "photos",
}


def write_lines(file, *lines):
    file.write_text("".join(f"{line}\n" for line in lines))


def write_tables(folder, draw):
    rows = [
        f"{draw.uniform(20, 200):.2f},{draw.choice(['Oslo', 'Rome'])},{draw.uniform(1e5, 9e5):.2f}" for _ in range(60)
    ]
    write_lines(folder / "houses.csv", "area,town,price", *rows)
    write_lines(folder / "table.csv", "area,town,price,label", *(f"{row},{draw.choice(TOPICS)}" for row in rows))
    tickets = (f"{i:05},Ticket {i} is about my {TOPICS[i % 3]},{TOPICS[i % 3]}" for i in range(40))
    write_lines(folder / "tickets.csv", "id,message,topic", *tickets)
    write_lines(folder / "sums.csv", "prompt,answer", *(f"What is {i} + 10?,{i + 10}" for i in range(50)))


def write_texts(folder, draw):
    def chat(i):
        turns = {"user": f"Ticket {i} is about my {TOPICS[i % 3]}.", "assistant": TOPICS[i % 3]}
        return json.dumps({"messages": [{"role": role, "content": text} for role, text in turns.items()]})

    write_lines(folder / "chats.jsonl", *map(chat, range(40)))
    articles = (json.dumps({"text": " ".join(draw.choices(TOPICS, k=30))}) for _ in range(40))
    write_lines(folder / "articles.jsonl", *articles)
    write_lines(folder / "questions.txt", "Where is my card?", "Can I have a refund?")


def write_images(folder, draw):
    bmp_header = struct.pack("<2sIIIIiiHH24x", b"BM", 54 + 16 * 16 * 3, 0, 54, 40, 16, 16, 1, 24)
    for animal in ("cat", "dog"):
        (folder / "photos" / animal).mkdir(parents=True)
        for i in range(10):
            (folder / "photos" / animal / f"{i}.bmp").write_bytes(bmp_header + draw.randbytes(16 * 16 * 3))
    (folder / "idx").mkdir()
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 20, 28, 28) + draw.randbytes(20 * 28 * 28)
        (folder / "idx" / f"{part}-images-idx3-ubyte").write_bytes(images)
        (folder / "idx" / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 20) + bytes(range(10)) * 2)


def troupe(folder, *words):
    done = subprocess.run([sys.executable, "-m", "troupe", *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def publish(folder, run, name):
    """Puts a run's export into the hub's cache, without the file by which Troupe would know it for its own."""
    model, commit = folder / "hub" / f"models--{name.replace('/', '--')}", "0" * 40
    (model / "refs").mkdir(parents=True)
    (model / "refs/main").write_text(commit)
    troupe(folder, "export", f"runs/{run}", "--to", model / "snapshots" / commit)
    (model / "snapshots" / commit / "preparation.json").unlink(missing_ok=True)


def make_files(folder, examples):
    draw = random.Random(1)
    for write in (write_tables, write_texts, write_images):
        write(folder, draw)
    shutil.copytree(examples, folder / "examples", ignore=shutil.ignore_patterns("data"))
    (folder / "model.py").write_text(MODEL_SCRIPT)
    for name, job in JOBS.items():
        (folder / name).write_text(job)
    for run in ("table", "chat", "text", "tickets", "photos"):
        troupe(folder, "train", f"{run}.toml", "--out", f"runs/{run}", "--device", "cpu", "--set", "train.steps=1")
    for name, run in STAND_INS.items():
        publish(folder, run, name)
    troupe(folder, "export", "runs/text", "--to", "gpt2")
