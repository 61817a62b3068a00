"""Each op's value and gradients in PyTorch, in float64. tests/ops/parity_test.cpp has a case of each name."""

import math

import torch
import torch.nn.functional as F

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.25, 2.0**-20, -(2.0**-20), 3.0, -6.0, 20.0, -20.0, 96.0, -96.0]
NOT_FINITE = [math.inf, -math.inf, math.nan]


def noise(*shape, scale=1.0, shift=0.0):
    """Values that bf16 holds exactly, so that one reference serves both precisions."""
    return (torch.randn(shape) * scale + shift).bfloat16().double()


def classes(count, *shape):
    return torch.randint(count, shape, dtype=torch.int32)


def with_edges(edges=EDGES):
    return torch.cat([noise(37, scale=2), torch.tensor(edges, dtype=torch.float64)])


def batch_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def norm_inputs(*shape, shift=0.0):
    return [noise(*shape, shift=shift), noise(shape[1]), noise(shape[1])]


def cross_entropy(logits, targets):
    return F.cross_entropy(logits.flatten(0, -2), targets.flatten().long(), reduction="none").view(targets.shape)


def ignoring_some(targets):
    targets.view(-1)[::3] = -100
    return targets


def elementwise_cases():
    unary = {
        name: getattr(torch, name)
        for name in ["neg", "abs", "square", "sqrt", "rsqrt", "exp", "expm1", "log", "tanh", "erf", "sigmoid"]
    }
    unary |= {"relu": F.relu, "silu": F.silu, "gelu": F.gelu, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh")}
    for name, function in unary.items():
        yield name, function, [with_edges(EDGES[:-2] if name.startswith("exp") else EDGES)]
        yield f"{name}_not_finite", lambda x, f=function: f(x).detach(), [torch.tensor(NOT_FINITE, dtype=torch.float64)]
    for name in ["add", "sub", "mul", "div", "maximum", "minimum"]:
        yield name, getattr(torch, name), [noise(3, 1, 20), noise(5, 1)]
    ties = [torch.tensor([1.0, 2, 3, math.nan, 0]).double(), torch.tensor([2.0, 2, 2, 0, math.nan]).double()]
    for name in ["maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]:
        yield f"{name}_ties", getattr(torch, name), ties
    yield "where", lambda a, b: torch.where(a > 0, a, b), [noise(4, 24), noise(24)]
    yield "numbers", lambda x: (2 - x) * 0.5 + 3 / (x * x + 1), [noise(4, 24)]
    yield "integers", lambda a, b: (a * b - 16777217).abs() - 16777216, [classes(99, 21), classes(99, 21)]
    yield "truncation", lambda x: x.int(), [noise(21, scale=8)]


def shaping_cases():
    yield "permute", lambda x: x.permute(2, 0, 1).reshape(5, -1) * 2, [noise(3, 4, 5)]
    yield "expand", lambda x: x.expand(2, 3, 4, 5), [noise(3, 1, 5)]
    yield "slice", lambda x: x[:, 2:7].t(), [noise(4, 9)]
    yield "split", lambda x: x[:, :16] * x[:, 16:32].tanh(), [noise(6, 40)]
    yield "concat", lambda a, b: torch.cat([a * 2, b.t(), a], 1), [noise(4, 3), noise(5, 4)]
    yield "sum", lambda x: x.sum(), [noise(3, 1100)]
    yield "sum_rows", lambda x: x.sum(-1, keepdim=True), [noise(7, 45)]
    yield "sum_columns", lambda x: x.sum(0), [noise(150, 24)]
    yield "sum_scattered", lambda x: x.sum((0, 2)), [noise(3, 4, 5, 6)]
    yield "sum_integers", lambda x: x.sum(1), [classes(1000, 3, 50, 2)]
    yield "mean", lambda x: x.mean(1), [noise(3, 20, 5)]
    yield "argmax", lambda x: x.argmax(-1), [torch.cat([noise(3, 70).round(), noise(1, 70).log()])]
    yield "argmax_columns", lambda x: x.argmax(0), [noise(9, 5).round()]


def layer_cases():
    yield "matmul", torch.matmul, [noise(2, 5, 7), noise(7, 3)]
    yield "matmul_batched", torch.matmul, [noise(2, 1, 5, 8), noise(3, 8, 4)]
    yield "matmul_transposed", lambda a, b: a.t() @ b.t(), [noise(16, 8), noise(24, 16)]
    yield "matmul_vectors", torch.matmul, [noise(1, 9), noise(9, 1)]
    yield "linear", F.linear, [noise(2, 3, 24), noise(10, 24), noise(10)]
    yield "linear_residual", lambda x, w, b: x + F.linear(x, w, b), [noise(8, 16), noise(16, 16), noise(16)]
    yield "conv2d", lambda x, w, b: F.conv2d(x, w, b, padding=1), [noise(2, 8, 6, 5), noise(16, 8, 3, 3), noise(16)]
    yield "conv2d_grey", lambda x, w: F.conv2d(x, w, padding=1), [noise(2, 1, 7, 7), noise(8, 1, 3, 3)]
    yield "conv2d_strided", lambda x, w: F.conv2d(x, w, None, 2, 3), [noise(2, 3, 9, 10), noise(5, 3, 7, 7)]
    yield "max_pool2d", lambda x: F.max_pool2d(x, 2), [noise(2, 24, 4, 6).round()]
    yield "max_pool2d_odd", lambda x: F.max_pool2d(x, 2), [noise(2, 3, 5, 7)]
    yield "max_pool2d_overlapping", lambda x: F.max_pool2d(x, 3, 2, 1), [noise(2, 8, 7, 6)]
    yield "global_average_pool", lambda x: x.mean((2, 3)), [noise(2, 8, 3, 3)]
    yield "batch_norm", batch_norm, norm_inputs(4, 5, 3, 3)
    yield "batch_norm_far_from_zero", batch_norm, norm_inputs(70, 8, shift=100)
    yield "batch_norm_relu", lambda *a: batch_norm(*a).relu(), norm_inputs(3, 24, 4, 4)
    yield "batch_norm_residual", lambda x, w, b: (batch_norm(x, w, b) + x).relu(), norm_inputs(3, 16, 4, 4)
    yield "batch_norm_pooled", lambda *a: F.max_pool2d(batch_norm(*a).relu(), 2), norm_inputs(3, 16, 4, 6)
    yield "batch_norm_variance", lambda x, w, b: x.var((0, 2, 3)).detach(), norm_inputs(4, 5, 3, 3)
    yield (
        "batch_norm_evaluation",
        lambda x, w, b, m, v: F.batch_norm(x, m.detach(), v.detach(), w, b),
        [*norm_inputs(2, 5, 3, 3), noise(5), noise(5).abs()],
    )
    yield "cross_entropy", cross_entropy, [noise(2, 6, 10, scale=3), ignoring_some(classes(10, 2, 6))]
    yield "cross_entropy_wide", cross_entropy, [noise(2, 2056, scale=3), classes(2056, 2)]
    yield "cross_entropy_large_logits", cross_entropy, [noise(5, 37, scale=200), classes(37, 5)]


def attention(q, k, v, lengths=None, causal=False):
    queries, keys = q.shape[2], k.shape[2]
    mask = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries if causal else keys)
    if lengths is not None:
        mask = mask & (torch.arange(keys) < lengths.view(-1, 1, 1, 1))
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def packed_attention(x):
    return attention(*x.unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4), causal=True)


def rotary(x, first):
    positions, width = x.shape[-2:]
    angles = torch.outer(first + torch.arange(positions), 100 ** -(torch.arange(0, width, 2).double() / width))
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, weight.shape, weight, bias)


def transformer_cases():
    yield "swiglu", lambda a, b: F.silu(a) * b, [noise(5, 8, scale=2), noise(5, 8)]
    yield "embedding", lambda i, w: F.embedding(i, w), [classes(5, 2, 20), noise(7, 40)]
    for name, rows, width in [("", 19, 40), ("_odd", 4, 13), ("_wide", 2, 520), ("_wider", 1, 776)]:
        yield f"layer_norm{name}", layer_norm, [noise(rows, width, shift=3), noise(width), noise(width)]
    yield "rms_norm", lambda x, w: x + F.rms_norm(x, w.shape, w, 1e-5), [noise(2, 5, 24), noise(24)]
    yield "rms_norm_widest", lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), [noise(1, 2056), noise(2056)]
    yield "rotary", lambda x: rotary(x, 3), [noise(2, 2, 5, 16)]
    yield "attention", attention, [noise(2, 2, 5, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 8)]
    yield "attention_packed", packed_attention, [noise(1, 70, 48)]
    yield "attention_grouped", lambda *a: attention(*a, causal=True), [noise(1, 4, 6, 8), *noise(2, 1, 2, 6, 8)]
    yield "attention_continued", lambda *a: attention(*a, causal=True), [noise(1, 2, 2, 5), *noise(2, 1, 1, 6, 5)]
    yield "attention_padded", attention, [*noise(3, 3, 1, 6, 8), torch.tensor([6, 0, 2])]


def evaluate(cases):
    """`NAME.xI` are the inputs and `NAME.y` the value; `NAME.dI` is the gradient of `sum(y * NAME.g)`.

    A case may end in a module, whose parameters are `NAME.w.PATH` and their gradients `NAME.e.PATH`.
    """
    tensors = {}
    for name, function, inputs, *modules in cases:
        inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
        parameters = dict(modules[0].double().named_parameters()) if modules else {}
        for parameter in parameters.values():
            parameter.data = noise(*parameter.shape, scale=0.25, shift=0.5 if parameter.dim() == 1 else 0)
        y = function(*modules, *inputs)
        tensors |= {f"{name}.x{i}": x for i, x in enumerate(inputs)} | {f"{name}.y": y}
        if y.requires_grad:
            tensors[f"{name}.g"] = noise(*y.shape)
            y.backward(tensors[f"{name}.g"])
            tensors |= {f"{name}.d{i}": x.grad for i, x in enumerate(inputs) if x.grad is not None}
        for path, parameter in parameters.items():
            tensors |= {f"{name}.w.{path}": parameter, f"{name}.e.{path}": parameter.grad}
    return tensors


def references():
    torch.manual_seed(0)
    return evaluate([*elementwise_cases(), *shaping_cases(), *layer_cases(), *transformer_cases()])
