"""Twenty optimizer steps of a small `cnn` in PyTorch, in float64, for tests/train/parity_test.cpp."""

import torch
import torch.nn.functional as F
from torch import nn

STEPS, BATCH = 20, 8


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(
            nn.ModuleDict({"conv": nn.Conv2d(a, b, 3, padding=1, bias=False), "norm": nn.BatchNorm2d(b)})
            for a, b in [(1, 8), (8, 16)]
        )
        self.hidden = nn.ModuleList([nn.Linear(64, 16)])
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        for stage in self.stages:
            x = F.max_pool2d(stage.norm(stage.conv(x)).relu(), 2)
        return self.head(self.hidden[0](x.flatten(1)).relu())


def state(prefix, model):
    return {
        f"{prefix}.{name}": value.clone() for name, value in model.state_dict().items() if value.is_floating_point()
    }


def accumulate(model, images, labels, micro_batch):
    """Troupe moves running statistics once a step, towards their mean over the micro-batches, weighted by size."""
    statistics = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
    before = [buffer.clone() for buffer in statistics]
    after = [torch.zeros_like(buffer) for buffer in statistics]
    total = 0.0
    for x, y in zip(images.split(micro_batch), labels.split(micro_batch), strict=True):
        with torch.autocast("cpu", torch.bfloat16, enabled=x.dtype != torch.float64):
            loss = F.cross_entropy(model(x), y, reduction="sum") / len(labels)
        loss.backward()
        total += loss.item()
        for buffer, old, new in zip(statistics, before, after, strict=True):
            new += buffer * len(y) / len(labels)
            buffer.copy_(old)
    for buffer, new in zip(statistics, after, strict=True):
        buffer.copy_(new)
    return total


def train(name, make_optimizer, make_schedule, micro_batch, clip, images, labels):
    torch.manual_seed(1)
    model = Cnn().to(images.dtype)
    tensors = state("initial", model)
    optimizer = make_optimizer(model.parameters())
    schedule = make_schedule(optimizer)
    log = []
    for x, y in zip(images.split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = accumulate(model, x, y, micro_batch)
        log.append([loss, nn.utils.clip_grad_norm_(model.parameters(), clip).item(), schedule.get_last_lr()[0]])
        optimizer.step()
        schedule.step()
    logits = model.eval()(images[:BATCH])
    scores = [F.cross_entropy(logits, labels[:BATCH]), (logits.argmax(1) == labels[:BATCH]).double().mean()]
    return (
        tensors
        | state(f"{name}.final", model)
        | {f"{name}.log": torch.tensor(log), f"{name}.scores": torch.stack(scores)}
    )


def references():
    torch.manual_seed(0)
    labels = torch.randint(10, (STEPS * BATCH,))
    images = (torch.rand(STEPS * BATCH, 1, 8, 8) + torch.rand(10, 1, 8, 8)[labels]).double()
    schedules = torch.optim.lr_scheduler
    settings = (
        lambda parameters: torch.optim.AdamW(parameters, 3e-3, betas=(0.9, 0.99), weight_decay=0.1),
        lambda optimizer: schedules.CosineAnnealingLR(optimizer, STEPS, 1e-4),
        *(BATCH, 2.0),
    )
    adamw = train("adamw", *settings, images, labels)
    # Images in float32 switch autocast on: this is how far PyTorch's own bf16 strays.
    adamw["adamw.autocast_log"] = train("adamw", *settings, images.float(), labels)["adamw.log"]
    sgd = train(
        "sgd",
        lambda parameters: torch.optim.SGD(parameters, 0.02, momentum=0.9, weight_decay=1e-3, nesterov=True),
        lambda optimizer: schedules.LambdaLR(optimizer, lambda done: min((done + 1) / 4, 1)),
        *(3, torch.inf, images, labels),
    )
    return {"images": images, "labels": labels} | adamw | sgd
