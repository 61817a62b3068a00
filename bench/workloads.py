"""What is measured. Each workload is one job, which both Troupe and PyTorch read."""

from dataclasses import dataclass, replace
from typing import Any

Section = dict[str, Any]

PRECISION = {"cpu": "f32", "cuda": "bf16"}


def image_side(model: Section) -> int:
    return 224 if model["kind"] == "resnet" else 28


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
    curve_steps: int = 8  # For the comparison of losses.
    curve_lr: float | None = None  # For the same, in place of the optimizer's.

    def for_curve(self) -> "Workload":
        return replace(self, optimizer=self.optimizer | {"lr": self.curve_lr or self.optimizer["lr"]})


@dataclass(frozen=True)
class Mode:
    """One way to run PyTorch."""

    compile: str | None = None  # torch.compile's mode.
    graph: bool = False  # The whole step, optimizer included, as one CUDA graph.
    processes: int = 1  # More than one: DistributedDataParallel on Gloo.
    channels_last: bool = True


MODES = {
    "eager": Mode(),
    "eager-nchw": Mode(channels_last=False),
    "compile": Mode(compile="default"),
    "reduce-overhead": Mode(compile="reduce-overhead"),
    "graph": Mode(graph=True),
    "compile-graph": Mode(compile="default", graph=True),
    "ddp": Mode(processes=2),
    "ddp-compile": Mode(compile="default", processes=2),
}

ADAMW = {"kind": "adamw", "lr": 1e-3}
CPU_PEERS = ("eager", "compile", "ddp", "ddp-compile")
SHORT_GPU_STEPS = Timing(peers=("reduce-overhead", "graph", "compile-graph"), warmup=300, window=200)
LONG_GPU_STEPS = Timing(peers=("compile",), warmup=8, window=4)

# For the benchmarks of sharded state. The first has 100.7 million parameters, and the second the shape of Llama 3.2 1B.
LLAMA_100M: Section = {
    "kind": "llama",
    "layers": 12,
    "heads": 12,
    "kv_heads": 12,
    "width": 768,
    "hidden": 2048,
    "context": 256,
    "vocab": 20480,
}
LLAMA_1B: Section = {
    "kind": "llama",
    "layers": 16,
    "heads": 32,
    "kv_heads": 8,
    "width": 2048,
    "hidden": 8192,
    "context": 2048,
    "vocab": 128256,
}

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
        timings={"cuda": LONG_GPU_STEPS},
        # At the full rate the loss spikes in step 3, and then a bf16 residual stream parts from autocast's f32 one.
        curve_lr=1e-4,
    ),
    "llama": Workload(  # The shape of SmolLM2-135M.
        model={
            "kind": "llama",
            "layers": 30,
            "heads": 9,
            "kv_heads": 3,
            "width": 576,
            "hidden": 1536,
            "context": 2048,
            "vocab": 49152,
        },
        batch=16,
        optimizer=ADAMW,
        clip=1.0,
        timings={"cuda": LONG_GPU_STEPS},
    ),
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
}
