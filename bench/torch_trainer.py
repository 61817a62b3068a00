"""A training step as a PyTorch user who cares for speed writes it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from torch_blocks import CompiledByBlock
from torch_models import WithLoss
from workloads import PRECISION, Mode, Workload

Batch = tuple[Tensor, Tensor]


@contextmanager
def cudnn_attention() -> Iterator[None]:
    """Puts cuDNN's attention before PyTorch's own kinds, wherever it can run."""
    kinds = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with sdpa_kernel(kinds, set_priority=True):
        yield


class Trainer:
    def __init__(self, network: nn.Module, workload: Workload, mode: Mode, device: str) -> None:
        torch.backends.cudnn.benchmark = True
        self.device = device
        self.clip = workload.clip
        self.layout = torch.channels_last if mode.channels_last else torch.contiguous_format
        self.micro_batches = mode.micro_batches
        is_long = workload.model.get("context", 0) >= 1024
        self.attention = cudnn_attention if is_long or mode.cudnn_attention else nullcontext
        network.to(device, memory_format=self.layout)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]

        options = {key: value for key, value in workload.optimizer.items() if key != "kind"}
        if workload.optimizer["kind"] == "adamw":
            self.optimizer = torch.optim.AdamW(self.parameters, fused=True, capturable=mode.graph, **options)
        else:
            self.optimizer = torch.optim.SGD(self.parameters, fused=True, **options)

        self.loss = CompiledByBlock(network, mode.chunked_loss) if mode.by_block else WithLoss(network)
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

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        in_bf16 = PRECISION[self.device] == "bf16"
        with self.attention(), torch.autocast(self.device, torch.bfloat16, enabled=in_bf16, cache_enabled=False):
            return self.loss(inputs, targets)

    def backward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        loss = self.forward(inputs, targets)
        (loss / self.micro_batches if self.micro_batches > 1 else loss).backward()
        return loss.detach()

    def step(self, batch: Batch) -> Tensor:
        """Returns the loss of the last micro-batch."""
        self.optimizer.zero_grad()
        parts = zip(*(each.chunk(self.micro_batches) for each in batch), strict=True)
        losses = [self.backward(*part) for part in parts] if self.micro_batches > 1 else [self.backward(*batch)]
        if self.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        self.optimizer.step()
        return losses[-1]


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
