"""A training step as a PyTorch user who cares for speed writes it."""

import torch
from torch import Tensor, nn

from torch_models import WithLoss
from workloads import PRECISION, Mode, Workload

Batch = tuple[Tensor, Tensor]


class Trainer:
    def __init__(self, network: nn.Module, workload: Workload, mode: Mode, device: str) -> None:
        torch.backends.cudnn.benchmark = True
        self.device = device
        self.clip = workload.clip
        self.layout = torch.channels_last if mode.channels_last else torch.contiguous_format
        self.parameters = list(network.to(device, memory_format=self.layout).parameters())

        options = {key: value for key, value in workload.optimizer.items() if key != "kind"}
        if workload.optimizer["kind"] == "adamw":
            self.optimizer = torch.optim.AdamW(self.parameters, fused=True, capturable=mode.graph, **options)
        else:
            self.optimizer = torch.optim.SGD(self.parameters, fused=True, **options)

        self.loss = WithLoss(network)
        if mode.processes > 1:
            self.loss = nn.parallel.DistributedDataParallel(
                self.loss, gradient_as_bucket_view=True, broadcast_buffers=False
            )
        if mode.compile:
            self.loss = torch.compile(self.loss, mode=mode.compile)

    def place(self, batch: Batch) -> Batch:
        inputs, targets = batch
        layout = self.layout if inputs.dim() == 4 else torch.contiguous_format
        return inputs.to(self.device, memory_format=layout), targets.to(self.device)

    def step(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast(self.device, torch.bfloat16, enabled=PRECISION[self.device] == "bf16", cache_enabled=False):
            loss = self.loss(*batch)
        loss.backward()
        if self.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        self.optimizer.step()
        return loss.detach()


class CapturedStep:
    """A trainer's whole step as one CUDA graph."""

    def __init__(self, trainer: Trainer, example: Batch) -> None:
        self.batch = (example[0].clone(), example[1].clone())
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # Compiling, tuning and the optimizer's first allocations cannot be captured.
                trainer.step(self.batch)
        torch.cuda.current_stream().wait_stream(stream)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.loss = trainer.step(self.batch)

    def __call__(self, batch: Batch) -> Tensor:
        for fixed, fresh in zip(self.batch, batch, strict=True):
            fixed.copy_(fresh)
        self.graph.replay()
        return self.loss
