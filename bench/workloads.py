"""What is measured. Each workload is one job, which both Troupe and PyTorch read."""

from dataclasses import dataclass, field, replace

import shapes
from shapes import Section

PRECISION = {"cpu": "f32", "cuda": "bf16"}


def image_side(model: Section) -> int:
    return 224 if model["kind"] in ("resnet", "vit") else 28


@dataclass(frozen=True)
class Timing:
    """How a workload is timed on one kind of device: `windows` spans of `window` steps, after `warmup` steps."""

    peers: tuple[str, ...]  # The modes that may be PyTorch's best.
    warmup: int
    window: int
    windows: int = 7

    @property
    def steps(self) -> int:
        return self.warmup + self.window * self.windows


@dataclass(frozen=True)
class Workload:
    model: Section
    batch: int
    optimizer: Section
    clip: float | None
    timings: dict[str, Timing]  # By kind of device.
    curve_steps: int = 8  # For the comparison of losses, which 0 leaves out.
    curve_lr: float | None = None  # For the same, in place of the optimizer's.
    lora_rank: int = 0  # Of the adapters on all the blocks' matrices, if only those are trained.
    fp8: bool = False  # For the blocks' matrix products.
    troupe_keys: dict[str, Section] = field(default_factory=dict)  # What PyTorch's side has no counterpart of.

    @property
    def tokens(self) -> int:
        """In a step; 0 for images."""
        return int(self.batch * self.model.get("context", 0))

    @property
    def flops(self) -> float:
        """What a transformer's step needs of products and causal attention, without LoRA's thin ones; else 0."""
        if not self.tokens:
            return 0
        products = 2 * shapes.multiplied_weights(self.model) * (2 if self.lora_rank else 3)
        attention = 3 * 2 * self.model["layers"] * self.model["width"] * self.model["context"]
        return float(self.tokens * (products + attention))

    def for_curve(self) -> "Workload":
        return replace(self, optimizer=self.optimizer | {"lr": self.curve_lr or self.optimizer["lr"]})


@dataclass(frozen=True)
class Mode:
    """One way to run PyTorch."""

    compile: str | None = None  # torch.compile's mode.
    graph: bool = False  # The whole step, optimizer included, as one CUDA graph.
    processes: int = 1  # More than one: DistributedDataParallel on Gloo.
    channels_last: bool = True
    by_block: bool = False  # A transformer's blocks share one compiled function.
    chunked_loss: bool = False  # Only with `by_block`.
    micro_batches: int = 1
    cudnn_attention: bool = False  # Also for short sequences.


MODES = {
    "eager": Mode(),
    "eager-nchw": Mode(channels_last=False),
    "compile": Mode(compile="default"),
    "compile-cudnn": Mode(compile="default", cudnn_attention=True),
    "reduce-overhead": Mode(compile="reduce-overhead"),
    "graph": Mode(graph=True),
    "compile-graph": Mode(compile="default", graph=True),
    "ddp": Mode(processes=2),
    "ddp-compile": Mode(compile="default", processes=2),
    "blocks": Mode(by_block=True),
    "blocks-chunked": Mode(by_block=True, chunked_loss=True),
    "blocks-halves": Mode(by_block=True, micro_batches=2),
    "blocks-halves-chunked": Mode(by_block=True, chunked_loss=True, micro_batches=2),
}

ADAMW = {"kind": "adamw", "lr": 1e-3}
CPU_PEERS = ("eager", "compile", "ddp", "ddp-compile")
SHORT_GPU_STEPS = Timing(peers=("reduce-overhead", "graph", "compile-graph"), warmup=300, window=200)
LONG_GPU_STEPS = Timing(peers=("compile",), warmup=8, window=4)
WHOLE_BATCH_PEERS = ("blocks", "blocks-chunked")
BLOCK_PEERS = (*WHOLE_BATCH_PEERS, "blocks-halves", "blocks-halves-chunked")
SMALL_TRANSFORMER_STEPS = replace(LONG_GPU_STEPS, peers=("compile", "blocks-chunked"))


def large(model: Section, batch: int, peers: tuple[str, ...], lora_rank: int = 0) -> Workload:
    timing = Timing(peers, warmup=4, window=2, windows=5)
    return Workload(model, batch, ADAMW, clip=1.0, timings={"cuda": timing}, curve_steps=0, lora_rank=lora_rank)


WORKLOADS = {
    "cnn": Workload(
        model={"kind": "cnn", "channels": [32, 64], "hidden": [128]},
        batch=128,
        optimizer=ADAMW,
        clip=1.0,
        timings={"cpu": Timing(peers=("eager-nchw", *CPU_PEERS), warmup=10, window=5), "cuda": SHORT_GPU_STEPS},
    ),
    "tiny-gpt": Workload(
        model={"kind": "gpt2", "layers": 4, "heads": 4, "width": 256, "context": 128, "vocab": 256, "dropout": 0.0},
        batch=16,
        optimizer=ADAMW,
        clip=1.0,
        timings={"cpu": Timing(peers=CPU_PEERS, warmup=3, window=1), "cuda": SHORT_GPU_STEPS},
    ),
    "gpt2": Workload(
        model={
            "kind": "gpt2",
            "layers": 12,
            "heads": 12,
            "width": 768,
            "context": 1024,
            "vocab": 50257,
            "dropout": 0.0,
        },
        batch=32,
        optimizer=ADAMW,
        clip=1.0,
        timings={"cuda": SMALL_TRANSFORMER_STEPS},
        # At the full rate the loss spikes in step 3, and then a bf16 residual stream parts from autocast's f32 one.
        curve_lr=1e-4,
    ),
    "llama": Workload(shapes.SMOLLM2_135M, 16, ADAMW, clip=1.0, timings={"cuda": SMALL_TRANSFORMER_STEPS}),
    "resnet50": Workload(
        model={"kind": "resnet", "depth": 50},
        batch=256,
        optimizer={"kind": "sgd", "lr": 0.01, "momentum": 0.9},
        clip=None,
        timings={"cuda": LONG_GPU_STEPS},
        # From random weights it is chaotic: PyTorch's own two image layouts give losses 2% apart after one full step.
        curve_steps=2,
        curve_lr=1e-4,
    ),
    "vit-b": Workload(
        model={"kind": "vit", "layers": 12, "heads": 12, "width": 768, "patch": 16},
        batch=256,
        optimizer=ADAMW,
        clip=1.0,
        timings={"cuda": replace(LONG_GPU_STEPS, peers=("compile", "compile-cudnn"))},
        curve_steps=0,
    ),
    "qwen-0.5b": large(shapes.QWEN_500M, 32, BLOCK_PEERS),
    "llama-1b": large(shapes.LLAMA_1B, 8, BLOCK_PEERS),
    "qwen-1.5b": large(shapes.QWEN_1500M, 16, BLOCK_PEERS),
    "llama-3b": large(shapes.LLAMA_3B, 2, peers=()),
    "llama-8b-lora": large(shapes.LLAMA_8B, 2, WHOLE_BATCH_PEERS, lora_rank=16),
    "llama-8b-qlora": replace(
        large(shapes.LLAMA_8B, 2, peers=(), lora_rank=16),
        troupe_keys={"model": {"quantize": "nf4"}, "train": {"gradient_checkpointing": False}},
    ),
}
WORKLOADS |= {f"{name}-fp8": replace(WORKLOADS[name], fp8=True) for name in ("llama-1b", "qwen-1.5b", "llama-8b-lora")}
