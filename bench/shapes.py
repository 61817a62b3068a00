"""The sizes of published models, as the `model` section of a job."""

from typing import Any

Section = dict[str, Any]


def decoder(kind: str, *sizes: int, **others: object) -> Section:
    names = ("layers", "heads", "kv_heads", "width", "hidden", "context", "vocab")
    return {"kind": kind, **dict(zip(names, sizes, strict=True)), **others}


LLAMA_100M = decoder("llama", 12, 12, 12, 768, 2048, 256, 20480)  # Our own, for the benchmarks of sharded state.
SMOLLM2_135M = decoder("llama", 30, 9, 3, 576, 1536, 2048, 49152)
QWEN_500M = decoder("qwen2", 24, 14, 2, 896, 4864, 1024, 151936)
QWEN_1500M = decoder("qwen2", 28, 12, 2, 1536, 8960, 1024, 151936)
LLAMA_1B = decoder("llama", 16, 32, 8, 2048, 8192, 2048, 128256)
LLAMA_3B = decoder("llama", 28, 24, 8, 3072, 8192, 2048, 128256)
LLAMA_8B = decoder("llama", 32, 32, 8, 4096, 14336, 2048, 128256, tie_embeddings=False)


def key_width(model: Section) -> int:
    """Of all the heads of keys together."""
    return int(model["width"] // model["heads"] * model.get("kv_heads", model["heads"]))


def block_matrices(model: Section) -> list[tuple[int, int]]:
    """The inputs and outputs of each matrix in a block, with those that read the same input side by side."""
    width, hidden = model["width"], model.get("hidden", 4 * model["width"])
    gates = 0 if model["kind"] == "gpt2" else hidden
    return [(width, width + 2 * key_width(model)), (width, width), (width, gates + hidden), (hidden, width)]


def multiplied_weights(model: Section) -> int:
    """How many weights each token is multiplied by: those of the blocks' matrices, and of the head."""
    in_block = sum(inputs * outputs for inputs, outputs in block_matrices(model))
    return int(model["layers"] * in_block + model["width"] * model["vocab"])
