"""Times the vendor's kernels for a step's matrix products and attention, on random data."""

import argparse
import json
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from processes import Event
from shapes import block_matrices
from torch_models import with_padded_vocabulary
from torch_trainer import cudnn_attention
from workloads import PRECISION, WORKLOADS, Workload

SECONDS = 0.1  # For each kernel: a GPU keeps a higher clock in a shorter burst than it can in training.


def seconds_of(kernel: Callable[[], object]) -> float:
    device = torch.get_device_module(torch.get_default_device())

    def mean_of(calls: int) -> float:
        device.synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            kernel()
        device.synchronize()
        return (time.perf_counter() - began) / calls

    kernel()
    return mean_of(max(3, round(SECONDS / mean_of(2))))


def fp8_product(left: Tensor, right: Tensor, is_forward: bool) -> Callable[[], object]:
    """In the one layout that cuBLASLt takes, and with torchao's formats and accumulation."""
    left = left.to(torch.float8_e4m3fn if is_forward else torch.float8_e5m2).contiguous()
    right = right.T.to(torch.float8_e4m3fn).contiguous().T
    one = torch.ones((), dtype=torch.float32)
    return partial(torch._scaled_mm, left, right, one, one, out_dtype=torch.bfloat16, use_fast_accum=is_forward)


@cache
def time_layer(tokens: int, inputs: int, outputs: int, is_trained: bool, in_fp8: bool) -> dict[str, float]:
    x, weight, gradient = torch.randn(tokens, inputs), torch.randn(outputs, inputs), torch.randn(tokens, outputs)
    factors = {"forward": (x, weight.T), "input's gradient": (gradient, weight)}
    if is_trained:
        factors["weight's gradient"] = (gradient.T, x)
    return {
        f"{tokens} x {inputs} x {outputs}, {name}": seconds_of(
            fp8_product(left, right, name == "forward") if in_fp8 else partial(torch.mm, left, right)
        )
        for name, (left, right) in factors.items()
    }


@cache
def time_attention(batch: int, length: int, heads: int, kv_heads: int, size: int) -> tuple[dict[str, float], str]:
    """The times, and which kernel PyTorch took."""
    inputs = [torch.randn(batch, length, n, size).transpose(1, 2).requires_grad_() for n in (heads, kv_heads, kv_heads)]
    forward = partial(F.scaled_dot_product_attention, *inputs, is_causal=True, enable_gqa=heads != kv_heads)
    with cudnn_attention():
        mixed = forward()
        backward = partial(torch.autograd.grad, mixed, inputs, torch.randn_like(mixed), retain_graph=True)
        return {"forward": seconds_of(forward), "backward": seconds_of(backward)}, mixed.grad_fn.name()


def floor_of(workload: Workload) -> Event:
    """Seconds a step, by kernel."""
    model, is_trained = with_padded_vocabulary(workload.model), not workload.lora_rank
    heads, layers = model["heads"], model["layers"]
    attention, kernel = time_attention(
        workload.batch, model["context"], heads, model.get("kv_heads", heads), model["width"] // heads
    )
    matrices = [time_layer(workload.tokens, *shape, is_trained, workload.fp8) for shape in block_matrices(model)]
    return {
        "blocks": {name: layers * seconds for matrix in matrices for name, seconds in matrix.items()},
        "head": time_layer(workload.tokens, model["width"], model["vocab"], is_trained, False),
        "attention": {name: layers * seconds for name, seconds in attention.items()},
        "kernel": kernel.removeprefix("ScaledDotProduct").removesuffix("Backward0"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("log", type=Path)
    parser.add_argument("workloads", nargs="*")
    args = parser.parse_args()
    torch.set_default_device(args.device)
    torch.set_default_dtype(torch.bfloat16 if PRECISION[args.device] == "bf16" else torch.float32)
    for name in args.workloads:
        floor = floor_of(WORKLOADS[name])
        with args.log.open("a") as log:
            log.write(json.dumps({"event": "floor", "workload": name, **floor}) + "\n")


if __name__ == "__main__":
    main()
