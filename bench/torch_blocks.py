"""What a PyTorch user does to a large transformer: compiling it by block, a chunked loss, LoRA and torchao's FP8."""

from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torch_models import Transformer

CHUNK = 4096  # Rows of logits.
compiled = cache(partial(torch.compile, dynamic=False, fullgraph=True))


def whole_loss(norm: nn.Module, head: Tensor, x: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(norm(x), head).flatten(0, 1), targets.flatten())


def normalized_rows(norm: nn.Module, x: Tensor) -> Tensor:
    return norm(x).flatten(0, 1).to(torch.get_autocast_dtype(x.device.type))


def losses_and_gradient(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logs = logits.float().log_softmax(-1)
    is_target = torch.arange(logits.size(1), device=logits.device) == targets.unsqueeze(1)
    return -torch.where(is_target, logs, 0).sum(-1), (logs.exp() - is_target.float()).to(logits.dtype)


class ChunkedLoss(torch.autograd.Function):
    """The head and the mean loss, by chunks of rows. It makes the gradients as it goes, so it recomputes nothing."""

    @staticmethod
    def forward(context: Any, rows: Tensor, head: Tensor, targets: Tensor) -> Tensor:
        weight = head.to(rows.dtype)
        of_rows = torch.empty_like(rows)
        of_head = torch.empty_like(weight) if context.needs_input_grad[1] else None
        losses = []
        for begin in range(0, len(rows), CHUNK):
            part = slice(begin, begin + CHUNK)
            loss, of_logits = compiled(losses_and_gradient)(rows[part] @ weight.T, targets[part])
            losses.append(loss)
            torch.mm(of_logits, weight, out=of_rows[part])
            if of_head is not None:
                of_head.addmm_(of_logits.T, rows[part], beta=1 if begin else 0)
            del of_logits
        context.save_for_backward(of_rows, of_head)
        return torch.cat(losses).mean()

    @staticmethod
    def backward(context: Any, of_loss: Tensor) -> tuple[Tensor, Tensor | None, None]:
        of_rows, of_head = context.saved_tensors
        scale = of_loss / len(of_rows)
        # With a dimension, the scale makes the product f32 in the same pass.
        return of_rows * scale, None if of_head is None else of_head * scale.reshape(1), None


class CompiledByBlock(nn.Module):
    """A transformer with its loss. All blocks, also those of a later model of these sizes, share one compilation."""

    def __init__(self, network: Transformer, chunked_loss: bool) -> None:
        super().__init__()
        self.network, self.chunked_loss = network, chunked_loss
        for block in network.parts()[0]:
            block.compile(dynamic=False, fullgraph=True)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        _, norm, head = self.network.parts()
        # Behind a frozen embedding too, the first block is then like the others.
        x = self.network.through_blocks(self.network.embed(tokens).requires_grad_())
        if self.chunked_loss:
            return ChunkedLoss.apply(compiled(normalized_rows)(norm, x), head, targets.flatten())
        return compiled(whole_loss)(norm, head, x, targets)


class Adapted(nn.Module):
    """A frozen layer with a LoRA adapter, whose alpha is its rank."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.lora_A = nn.Linear(base.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.lora_B(self.lora_A(x))


def add_lora(network: Transformer, rank: int) -> None:
    """Freezes the network in bf16, and gives each of the blocks' matrices an adapter in f32."""
    for parameter in network.parameters():
        parameter.requires_grad_(False).data = parameter.data.bfloat16()
    blocks = network.parts()[0]
    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            blocks.set_submodule(name, Adapted(layer, rank))


def use_fp8(network: Transformer, device: str) -> None:
    """torchao's default recipe, with one scale a tensor, for the blocks' matrices."""
    from torchao.float8 import Float8LinearConfig, convert_to_float8_training  # Here, since only FP8 needs it.

    config = Float8LinearConfig(emulate=device == "cpu")
    convert_to_float8_training(network.parts()[0], config=config, module_filter_fn=lambda _, name: "lora_" not in name)
