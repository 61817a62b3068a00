"""Quantization in PyTorch, in float32, for tests/ops/quantization_test.cpp.

Integers come from its own quantized tensors and fake quantization, and floats from its float8 dtypes.
"""

import math

import torch
from ops import NOT_FINITE

FLOATS = {"fp8-e4m3": torch.float8_e4m3fn, "fp8-e5m2": torch.float8_e5m2}
LARGEST = {"int8": 127, "int4": 7, "int2": 1, "fp8-e4m3": 448, "fp8-e5m2": 57344}
BLOCKS = {"tensor": (3, 8), "rows": (1, 8), "columns": (3, 1), "blocks": (1, 4)}


def spread(scales, shape):
    for dim, size in enumerate(shape):
        scales = scales.repeat_interleave(size // scales.shape[dim], dim)
    return scales.flatten()


def fake(x, scheme, scales):
    """Each element is a channel of its own, which serves any blocks."""
    largest, each = LARGEST[scheme], spread(scales, x.shape)
    if scheme in FLOATS:
        steps = (x.flatten() / each).clamp(-largest, largest)
        return ((steps + (steps.to(FLOATS[scheme]).float() - steps).detach()) * each).view(x.shape)
    zeros = torch.zeros(len(each), dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(x.flatten(), each, zeros, 0, -largest, largest).view(x.shape)


def edges(scheme):
    """Each code, what lies halfway between two and just beside that, and what is out of range."""
    if scheme in FLOATS:
        values = torch.arange(256, dtype=torch.uint8).view(FLOATS[scheme]).float()
        values = values[values.isfinite()].unique()
    else:
        values = torch.arange(-LARGEST[scheme] - 1.0, LARGEST[scheme] + 2)
    halves = (values[1:] + values[:-1]) / 2
    beside = [halves.nextafter(torch.tensor(way)) for way in (-math.inf, math.inf)]
    return torch.cat([values, halves, *beside, torch.tensor([-0.0, 1e-30, 1e9, -1e9])])


def references():
    torch.manual_seed(0)
    x = torch.randn(3, 8) * torch.tensor([[0.01], [1], [300]])
    tensors = {"x": x}
    for scheme, largest in LARGEST.items():
        for name, (rows, columns) in BLOCKS.items():
            scales = x.abs().view(3 // rows, rows, 8 // columns, columns).amax((1, 3)) / largest
            tensors |= {f"{scheme}.{name}.scales": scales, f"{scheme}.{name}.y": fake(x, scheme, scales)}
        given = (edges(scheme) * 0.25).requires_grad_()
        y = fake(given, scheme, torch.tensor([0.25]))
        y.sum().backward()
        tensors |= {f"{scheme}.edges.x": given, f"{scheme}.edges.y": y, f"{scheme}.edges.d": given.grad}
    for scheme, dtype in FLOATS.items():
        tensors[f"{scheme}.values"] = torch.arange(256, dtype=torch.uint8).view(dtype).float()
        clamped = torch.tensor(NOT_FINITE).clamp(-LARGEST[scheme], LARGEST[scheme])
        tensors[f"{scheme}.not_finite"] = clamped.to(dtype).float()
    scales = tensors["int8.rows.scales"].flatten()
    tensors["int8.codes"] = torch.quantize_per_channel(x, scales, torch.zeros(3).long(), 0, torch.qint8).int_repr()
    return tensors
