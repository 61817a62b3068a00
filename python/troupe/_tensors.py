"""Between PyTorch's tensors and those of a file."""

import torch
from torch import Tensor

from ._native import InputError

Outgoing = tuple[str, list[int], Tensor]  # A dtype as safetensors spells it, a shape, and bytes.
Incoming = tuple[str, list[int], memoryview | bytearray]

NAMES = {
    torch.bool: "BOOL",
    torch.uint8: "U8",
    torch.int8: "I8",
    torch.int16: "I16",
    torch.int32: "I32",
    torch.int64: "I64",
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.float32: "F32",
    torch.float64: "F64",
}
DTYPES = {name: dtype for dtype, name in NAMES.items()}

# A checkpoint has fewer dtypes than PyTorch.
SAVED_AS = {dtype: dtype for dtype in (torch.bool, torch.uint8, torch.bfloat16, torch.float32)}
SAVED_AS |= {torch.float16: torch.float32} | dict.fromkeys(
    (torch.int8, torch.int16, torch.int32, torch.int64), torch.int32
)


def bytes_of(tensor: Tensor) -> Tensor:
    flat = tensor.detach().cpu().contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def saved_dtype(name: str, tensor: Tensor) -> torch.dtype:
    if tensor.dtype not in SAVED_AS:
        raise InputError(f"{name} is {tensor.dtype}, which a checkpoint cannot hold; make it torch.float32")
    return SAVED_AS[tensor.dtype]


def outgoing(name: str, tensor: Tensor) -> Outgoing:
    saved = tensor.detach().to("cpu", saved_dtype(name, tensor))
    if tensor.dtype == torch.int64 and not torch.equal(saved.long(), tensor.cpu()):
        raise InputError(f"{name} holds an integer of more than 32 bits, which a checkpoint cannot")
    return NAMES[saved.dtype], list(saved.shape), bytes_of(saved)


def incoming(stored: Incoming) -> Tensor:
    """It shares the memory."""
    name, shape, data = stored
    return (
        torch.frombuffer(data, dtype=DTYPES[name]).view(shape) if len(data) else torch.empty(shape, dtype=DTYPES[name])
    )
