"""What `troupe quantize` costs and saves: scores, sizes, and the wall time of whole commands, taken in turns."""

import json
import math
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from processes import DEADLINE, BenchError, Event

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SCHEMES = ["int8", "fp8-e4m3", "fp8-e5m2", "int4", "int2"]
TOKENS = 32

# One step that changes nothing makes a run of the published weights.
PRETRAINED = """
model = {{from = "openai-community/gpt2", freeze = ["*", "!transformer.ln_f"]}}
data = {{kind = "text", path = {text}, valid = 0.02, context = 128}}
train = {{steps = 1, batch = 4}}
optimizer.lr = 0
eval.metrics = []
"""


def call(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=DEADLINE, check=False)
    if done.returncode != 0:
        raise BenchError(f"failed: {done.stderr}")
    return done.stdout


def timed(*words: object) -> tuple[float, str]:
    start = time.perf_counter()
    output = call(*words)
    return time.perf_counter() - start, output


def data_of(example: str, name: str) -> Path:
    path = EXAMPLES / example / "data" / name
    if not path.exists():
        raise BenchError(f"lacks {path}; get it with `./dev data {example}`")
    return path


def compare(troupe: Path, run: Path, device: str, rounds: int, describe: Callable[[Path, Event], Event]) -> list[Event]:
    """f32 and int8 are timed in each round, and keep their best. The others are measured once."""
    folders = {"f32": run} | {scheme: run.with_name(scheme) for scheme in SCHEMES}
    for scheme in SCHEMES:
        call(troupe, "quantize", run, "--scheme", scheme, "--to", folders[scheme])
    results: dict[str, Event] = {}
    for scheme in [*folders, *["f32", "int8"] * (rounds - 1)]:
        seconds, output = timed(troupe, "eval", folders[scheme], "--device", device, "--json")
        size = (folders[scheme] / "model.safetensors").stat().st_size
        result = {"scheme": scheme, "KiB": size // 1024, "eval ms": 1000 * seconds}
        result |= describe(folders[scheme], json.loads(output))
        best = results.setdefault(scheme, result)
        best |= {key: min(best[key], value) for key, value in result.items() if "ms" in key.split()}
    return list(results.values())


def cnn(troupe: Path, device: str, rounds: int, scratch: Path) -> list[Event]:
    data_of("fashion-mnist", "fashion-mnist")
    call(troupe, "train", EXAMPLES / "fashion-mnist/job.toml", "--out", scratch / "run", "--device", device)
    return compare(troupe, scratch / "run", device, rounds, lambda _, scores: {"accuracy": f"{scores['accuracy']:.4f}"})


def gpt2(troupe: Path, device: str, rounds: int, scratch: Path) -> list[Event]:
    text = data_of("fine-tune-gpt2", "shakespeare.txt")
    (scratch / "job.toml").write_text(PRETRAINED.format(text=json.dumps(str(text))))
    call(troupe, "train", scratch / "job.toml", "--out", scratch / "run", "--device", device)

    def describe(folder: Path, scores: Event) -> Event:
        found: Event = {"perplexity": f"{math.exp(scores['loss']):.5g}"}
        if folder.name in ("run", "int8", "int4"):
            generate = [troupe, "generate", folder, "--prompt", "ROMEO:", "--temperature", 0, "--device", device]
            first, all_of_them = (timed(*generate, "--tokens", tokens)[0] for tokens in (1, 1 + TOKENS))
            return found | {"ms a token": 1000 * (all_of_them - first) / TOKENS}
        return found

    return compare(troupe, scratch / "run", device, rounds, describe)
