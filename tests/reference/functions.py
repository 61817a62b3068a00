"""More cases like those of ops.py: the rarer elementwise functions, reductions, indexing and sorting."""

import math

import torch
import torch.nn.functional as F
from ops import EDGES, NOT_FINITE, classes, evaluate, noise

PLAIN = """reciprocal exp2 log2 log10 log1p logit erfc erfinv lgamma digamma i0 sign floor ceil round trunc frac
sin cos tan asin acos atan sinh cosh asinh acosh atanh deg2rad rad2deg isnan isinf isfinite logical_not"""
ACTIVATIONS = """relu6 leaky_relu elu celu selu mish softsign tanhshrink hardsigmoid hardswish hardtanh hardshrink
softshrink softplus"""
KINKS = [-3.0, 6.0, -0.5, 1.5, 2.5, -2.5, 0.25, 0.75, 1 - 2.0**-8, 21.0]

# Where PyTorch's gradient is an accident of its formula: about 1e32 at digamma's poles, and NaN at the others.
ARTEFACTS = {
    "digamma": [-1, -3, -6, -20, -96],
    "i0": [math.inf, -math.inf],
    "i1": [math.inf, -math.inf],
    "pow_fraction": [-math.inf],
    "softsign": [math.inf, -math.inf],
}


def floats(*values):
    return torch.tensor(values, dtype=torch.float64)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


def everywhere(name):
    """Without NaN, where PyTorch's gradients differ between its vector and its scalar loops."""
    points = [x for x in [*EDGES, *KINKS, math.inf, -math.inf] if x not in ARTEFACTS.get(name, [])]
    return [torch.cat([noise(12), floats(*points)])]


def all_pairs():
    values = floats(0, -0.0, 1, -1, 0.5, -2, 3, -1.5)
    return list(torch.cartesian_prod(values, values).t())


def unary_cases():
    functions = {name: getattr(torch, name) for name in PLAIN.split()}
    functions |= {name: getattr(F, name) for name in ACTIVATIONS.split()}
    functions |= {
        "i1": torch.special.i1,
        "log_sigmoid": F.logsigmoid,
        "leaky_relu_set": lambda x: F.leaky_relu(x, 0.25),
        "elu_set": lambda x: F.elu(x, 2),
        "celu_set": lambda x: F.celu(x, 2),
        "hardtanh_set": lambda x: F.hardtanh(x, -0.5, 3),
        "hardshrink_set": lambda x: F.hardshrink(x, 1),
        "softshrink_set": lambda x: F.softshrink(x, 1),
        "softplus_set": lambda x: F.softplus(x, 2, 3),
        "threshold": lambda x: F.threshold(x, 0.5, -7),
        "logit_eps": lambda x: torch.logit(x, 0.25),
        "clamp": lambda x: x.clamp(-0.5, 3),
        "clamp_min": lambda x: x.clamp_min(0.5),
        "clamp_max": lambda x: x.clamp_max(0.5),
        "pow_zero": lambda x: x**0,
        "pow_cube": lambda x: x**3,
        "pow_negative": lambda x: x**-3,
        "pow_fraction": lambda x: x**1.5,
        "pow_of_number": lambda x: 1.5**x,
        "div_of_number": lambda x: 3 / x,
        "fill": lambda x: torch.full_like(x, 2.5),
    }
    for name, function in functions.items():
        yield name, function, everywhere(name)
        left_out = [] if name in ("i0", "i1") else ARTEFACTS.get(name, [])  # PyTorch's i0(inf) is NaN too.
        yield f"{name}_not_finite", lambda x, f=function: f(x).detach(), [floats(math.nan, *left_out)]
    # At the negative integers PyTorch's orders 1 and 2 disagree with each other.
    off_the_poles = floats(0, 0.25, 0.5, 1, 1.5, 3, 9, 20, 96, -0.25, -2.75, -20.125, math.nan)
    for order in (1, 2, 5):
        yield f"polygamma_{order}", lambda x, n=order: torch.polygamma(n, x), [off_the_poles]
    yield "multigammaln", lambda x: torch.mvlgamma(x, 3), [floats(1.125, 1.5, 2, 3, 20, math.nan)]


def binary_cases():
    def div_no_nan(a, b):
        return torch.where(b == 0, 0, a / torch.where(b == 0, 1, b))

    for name in ["pow", "atan2", "logical_and", "logical_or", "logical_xor"]:
        yield name, getattr(torch, name), all_pairs()
    yield "div_no_nan", div_no_nan, all_pairs()
    yield "clamp_tensors", torch.clamp, list(torch.cartesian_prod(*[floats(0, 1, 2, math.nan)] * 3).t())
    yield "whole_numbers", lambda x: (x**3 + x**0).floor().clamp_min(-30) * x.sign(), [integers(-4, -3, 0, 2, 1001)]


def reduction_cases():
    def rows():
        odd = floats([0, 2, 3, 4], [0, 2, 0, 4], [1, 3, 3, -2], [-math.inf, 1, 2, 0], [2, 2, 2, 2], [256, 255, 0, -256])
        return [torch.cat([noise(2, 4), odd])]

    not_finite = [floats([1, math.nan, 2], [-math.inf] * 3, [math.inf, 0, math.inf], [-math.inf, 0, math.inf])]
    for name in ["prod", "logsumexp", "amax", "amin", "any", "all", "argmin", "cumsum", "softmax", "log_softmax"]:
        function = getattr(torch, name)
        yield name, lambda x, f=function: f(x, 1), rows()
        yield f"{name}_not_finite", lambda x, f=function: f(x, 1).detach(), not_finite
    for name in ["prod", "logsumexp", "any", "all", "cumsum", "softmax"]:
        yield f"{name}_empty", lambda x, n=name: getattr(torch, n)(x, 1), [noise(2, 0)]
    yield "prod_integers", lambda x: x.prod(), [integers(3, -7, 1001, 101)]
    yield "var", lambda x: x.var((0, 2), keepdim=True), [noise(3, 4, 5, shift=50)]
    yield "var_uncorrected", lambda x: x.var(1, correction=0), [noise(3, 4)]
    yield "var_of_one", lambda x: torch.full((3,), math.nan), [noise(3, 1)]
    yield "stddev", lambda x: x.std(1), [torch.cat([noise(2, 4), floats([2, 2, 2, 2])])]
    yield "logsumexp_scattered", lambda x: x.logsumexp((0, 2), True), [noise(2, 3, 4)]
    yield "amax_of_all", lambda x: x.max(), [noise(3, 4).round()]
    yield "argmin_integers", lambda x: x.argmin(0), [integers(5, -(2**31), 2**31 - 1, -(2**31))]
    yield "cumsum_integers", lambda x: x.cumsum(0), [classes(1000, 5, 3)]
    yield "softmax_columns", lambda x: x.softmax(0), [noise(5, 3)]


def indexing_cases():
    yield "gather", lambda x, i: x.gather(1, i.long()), [noise(3, 4, 5), classes(4, 2, 6, 3)]
    yield "gather_bools", lambda x, i: (x > 0).gather(-1, i.long()), [noise(2, 4), classes(4, 2, 6)]
    yield "gather_empty", lambda x, i: x.gather(1, i.long()), [noise(2, 3), classes(3, 2, 0)]
    yield (
        "scatter_add",
        lambda x, i, s: x.scatter_add(1, i.long(), s[:2, :6, :3]),
        [noise(3, 4, 5), classes(4, 2, 6, 3), noise(2, 7, 3)],
    )
    yield "scatter_add_integers", lambda x, i: x.scatter_add(0, i.long(), i), [classes(9, 4), classes(4, 11)]
    yield "index_select", lambda x, i: x.index_select(1, i), [noise(2, 4, 3), classes(4, 7)]
    yield "flip", lambda x: x.flip(0, -1), [noise(2, 3, 4)]
    yield "flip_empty", lambda x: x.flip(0, 1), [noise(2, 0)]
    yield "pad", lambda x: F.pad(x, (1, 2, -1, 1), value=3), [noise(2, 3, 4)]
    yield "pad_empty", lambda x: F.pad(x, (1, 2)), [noise(2, 0)]
    for mode in ["reflect", "replicate", "circular"]:
        yield f"pad_{mode}", lambda x, m=mode: F.pad(x, (3, 1, -1, 2), m), [noise(1, 3, 4)]
    yield "one_hot", lambda i: F.one_hot(i.long(), 4), [classes(4, 2, 3)]
    yield "tril", lambda x: x.tril(-1), [noise(2, 3, 4)]
    yield "triu", lambda x: x.triu(1), [noise(2, 3, 4)]
    yield "stack", lambda a, b: torch.stack([a, b, a], -2), [noise(2, 3), noise(2, 3)]
    yield "unbind", lambda x: x.unbind(1)[2].unsqueeze(-1).unsqueeze(0).squeeze(2), [noise(2, 3)]
    yield "repeat", lambda x: x.repeat(2, 1, 3), [noise(2, 3)]
    yield "repeat_empty", lambda x: x.repeat(0, 2), [noise(2, 3)]


def sorting_cases():
    awkward = torch.cat([noise(6).round(), floats(0, -0.0, 0, math.nan, *NOT_FINITE, 1)]).view(2, 7)
    for name, function in {
        "max": lambda x: x.max(1),
        "min": lambda x: x.min(0, keepdim=True),
        "sort": lambda x: x.sort(stable=True),
        "sort_descending": lambda x: x.sort(dim=1, descending=True, stable=True),
    }.items():
        yield name, lambda x, f=function: f(x).values, [awkward]
        yield f"{name}_indices", lambda x, f=function: f(x).indices, [awkward]
    yield "argsort", lambda x: x.argsort(dim=0, stable=True), [classes(200, 293, 2) - 100]
    yield "sort_empty", lambda x: x.sort().values, [noise(2, 0)]
    yield "topk", lambda x: x.topk(3, 0).values, [torch.randperm(80).view(40, 2).double()]
    yield "topk_indices", lambda x: x.topk(3, largest=False).indices, [torch.randperm(80).view(2, 40).double()]


def references():
    torch.manual_seed(0)
    return evaluate([*unary_cases(), *binary_cases(), *reduction_cases(), *indexing_cases(), *sorting_cases()])
