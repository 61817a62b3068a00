"""Twenty optimizer steps of a small `cnn` in PyTorch, in float64, for tests/train/parity_test.cpp."""

from unittest import mock

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import swa_utils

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


def averaged(model, decay):
    """PyTorch's average of parameters and buffers, whose decay after n updates is at most n / (n + 9)."""

    def step(average, latest, n):
        return swa_utils.get_ema_avg_fn(min(decay, int(n) / (int(n) + 9)))(average, latest, n)

    return swa_utils.AveragedModel(model, avg_fn=step, use_buffers=True)


def train(name, make_optimizers, make_schedule, micro_batch, clip, images, labels, ema=0.0):
    torch.manual_seed(1)
    model = Cnn().to(images.dtype)
    tensors = state("initial", model)
    optimizers = make_optimizers(model)
    schedules = [make_schedule(optimizer) for optimizer in optimizers]
    log = []
    average = averaged(model, ema) if ema else None
    for x, y in zip(images.split(BATCH), labels.split(BATCH), strict=True):
        model.zero_grad()
        loss = accumulate(model, x, y, micro_batch)
        log.append([loss, nn.utils.clip_grad_norm_(model.parameters(), clip).item(), schedules[0].get_last_lr()[0]])
        for stepper in optimizers + schedules:
            stepper.step()
        if average:
            average.update_parameters(model)
    model = average.module if average else model
    logits = model.eval()(images[:BATCH])
    scores = [F.cross_entropy(logits, labels[:BATCH]), (logits.argmax(1) == labels[:BATCH]).double().mean()]
    return (
        tensors
        | state(f"{name}.final", model)
        | {f"{name}.log": torch.tensor(log), f"{name}.scores": torch.stack(scores)}
    )


def plain(optimizer, lr, **options):
    return lambda model: [optimizer(model.parameters(), lr, **options)]


def muon(model):
    matrices = [parameter for parameter in model.parameters() if parameter.dim() == 2]
    others = [parameter for parameter in model.parameters() if parameter.dim() != 2]
    return [torch.optim.Muon(matrices, 5e-3), torch.optim.AdamW(others, 5e-3, weight_decay=0.1)]


def groups(model):
    model.stages[0].requires_grad_(False)
    norm, others = model.stages[1].norm.parameters(), [model.stages[1].conv.weight, *model.hidden.parameters()]
    adamw = torch.optim.AdamW(
        [{"params": others}, {"params": norm, "lr": 1e-2, "weight_decay": 0}], 2e-3, weight_decay=1
    )
    return [adamw, torch.optim.SGD(model.head.parameters(), 0.05, momentum=0.5)]


def sequence(optimizer):
    schedules = torch.optim.lr_scheduler
    phases = [schedules.ConstantLR(optimizer, 0.5, 6), schedules.CosineAnnealingLR(optimizer, STEPS - 6)]
    return schedules.SequentialLR(optimizer, phases, [6])


def other_cases():
    optim, schedules = torch.optim, torch.optim.lr_scheduler
    yield (
        "adam",
        plain(optim.Adam, 3e-3, betas=(0.9, 0.5), weight_decay=0.1, amsgrad=True),
        lambda o: schedules.LinearLR(o, 1, 0.1, STEPS),
    )
    yield (
        "rmsprop",
        plain(optim.RMSprop, 2e-4, alpha=0.9, eps=1e-4, weight_decay=0.01, momentum=0.5, centered=True),
        lambda o: schedules.StepLR(o, 7, 0.5),
    )
    yield (
        "adagrad",
        plain(optim.Adagrad, 0.01, lr_decay=0.1, weight_decay=0.01, initial_accumulator_value=0.1),
        lambda o: schedules.ExponentialLR(o, 0.9),
    )
    yield "muon", muon, lambda o: schedules.LambdaLR(o, lambda done: 2 * min((done + 1) ** -0.5, (done + 1) * 4**-1.5))
    yield "groups", groups, sequence


def references():
    torch.manual_seed(0)
    labels = torch.randint(10, (STEPS * BATCH,))
    images = (torch.rand(STEPS * BATCH, 1, 8, 8) + torch.rand(10, 1, 8, 8)[labels]).double()
    schedules = torch.optim.lr_scheduler
    settings = (
        plain(torch.optim.AdamW, 3e-3, betas=(0.9, 0.99), weight_decay=0.1),
        lambda optimizer: schedules.CosineAnnealingLR(optimizer, STEPS, 1e-4),
        *(BATCH, 2.0),
    )
    adamw = train("adamw", *settings, images, labels)
    # Images in float32 switch autocast on: this is how far PyTorch's own bf16 strays.
    adamw["adamw.autocast_log"] = train("adamw", *settings, images.float(), labels)["adamw.log"]
    sgd_settings = (
        plain(torch.optim.SGD, 0.02, momentum=0.9, weight_decay=1e-3, nesterov=True),
        lambda optimizer: schedules.LambdaLR(optimizer, lambda done: min((done + 1) / 4, 1)),
        *(3, torch.inf, images, labels),
    )
    tensors = {"images": images, "labels": labels} | adamw | train("sgd", *sgd_settings)
    tensors |= train("ema", *sgd_settings, ema=0.6)
    # PyTorch's Muon always rounds to bf16, and Troupe's only in a bf16 job.
    with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
        for name, make_optimizers, make_schedule in other_cases():
            tensors |= train(name, make_optimizers, make_schedule, BATCH, torch.inf, images, labels)
    return tensors
