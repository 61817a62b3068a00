"""Whether PPO, DQN and SAC learn, and how fast they are beside Stable-Baselines3 with the same hyperparameters."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import machine
from findings import Finding
from processes import Log, Program
from shapes import LLAMA_1B, Section
from troupe_job import ENDLESS, TroupeJob, set_flags

HERE = Path(__file__).resolve().parent
SEEDS = range(1, 6)


@dataclass(frozen=True)
class Case:
    name: str
    example: str
    settings: list[str] = field(default_factory=list)
    speedup: float = 10
    solved: float | None = None  # The mean return that counts as that.


CASES = [
    Case("PPO", "cartpole", solved=475),
    Case("DQN", "cartpole", ["rl.algorithm=dqn"], solved=475),
    Case("SAC", "pendulum", speedup=3, solved=-200),
    Case(
        "PPO in 1,024 environments",
        "cartpole",
        ["rl.environments=1024", "rl.rollout=32", "rl.environment_steps=262144"],
        20,
    ),
]
CATCH = Case(
    "PPO on Catch",
    "cartpole",
    [
        "data.name=Catch-v0",
        "rl.environments=32",
        "rl.rollout=32",
        "rl.epochs=4",
        "train.batch=256",
        "model.hidden=[128]",
        "model.activation=relu",
        "rl.entropy_weight=0.01",
        "optimizer.lr=1e-3",
    ],
    solved=9,
)


def train(troupe: Path, case: Case, settings: list[str], device: str, scratch: Path) -> tuple[Path, float]:
    """The run folder, and the seconds that the whole command took."""
    folder = Path(mkdtemp(dir=scratch))
    job = HERE.parent / "examples" / case.example / "job.toml"
    flags = ["--out", folder / "run", "--device", device, *set_flags(case.settings + settings)]
    with Program([troupe, "train", job, *flags], folder / "output.txt", {}) as program:
        program.wait_for_success()
        return folder / "run", time.time() - program.started


def learning_seconds(run: Path) -> float:
    """From the worker's joining to its last step."""
    log = Log(run / "log.jsonl")
    return float(log.read("step")[-1]["time"] - log.read("members")[0]["time"])


def peer_seconds(run: Path, steps: int, threads: int) -> float:
    """Of learning alone, without the start of Python and the making of the model."""
    output = run.with_name(f"peer-{threads}.txt")
    with Program([sys.executable, HERE / "torch_rl.py", run / "job.toml", steps, threads], output, {}) as program:
        program.wait_for_success()
    return float(Log(output).read("learnt")[0]["seconds"])


def returns(troupe: Path, device: str, scratch: Path) -> Iterator[Finding]:
    """Of the final policy, over the job's 100 episodes."""
    for case in CASES:
        if case.solved is None:
            continue
        solved = 0
        for seed in SEEDS:
            run, _ = train(troupe, case, [f"seed={seed}"], device, scratch)
            final = Log(run / "log.jsonl").read("eval")[-1]["return"]
            solved += final >= case.solved
            yield Finding(f"{case.name}: return with seed {seed}", final, digits=1)
        yield Finding(f"{case.name}: seeds that reach {case.solved:g}", solved, at_least=4, digits=0)


def speeds(troupe: Path, rounds: int, scratch: Path) -> Iterator[Finding]:
    """Neither evaluates. The peer counts with the better of one thread and one for each core."""
    for case in CASES:
        runs = [train(troupe, case, ["eval.episodes=0"], "cpu", scratch) for _ in range(rounds)]
        run = runs[0][0]
        steps = int(Log(run / "log.jsonl").read("step")[-1]["environment_steps"])
        peer = min(peer_seconds(run, steps, threads) for threads in {1, machine.cores()})
        learning = median(learning_seconds(run) for run, _ in runs)
        whole = median(seconds for _, seconds in runs)
        yield Finding(f"{case.name}: seconds for {steps} environment steps", learning)
        yield Finding(f"{case.name}: the same with the command's start and end", whole)
        yield Finding(f"{case.name}: Stable-Baselines3's seconds", peer)
        yield Finding(f"{case.name}: times as fast", peer / learning, at_least=case.speedup, digits=1)


def pictures(troupe: Path, device: str, scratch: Path) -> Iterator[Finding]:
    speeds = []
    for seed in SEEDS:
        run, _ = train(troupe, CATCH, [f"seed={seed}"], device, scratch)
        log = Log(run / "log.jsonl")
        speeds.append(log.read("step")[-1]["environment_steps"] / learning_seconds(run))
        yield Finding(f"{CATCH.name}, seed {seed}: return", log.read("eval")[-1]["return"], at_least=CATCH.solved)
    yield Finding(f"{CATCH.name}: environment steps a second", median(speeds), digits=0)


def grpo(troupe: Path, device: str, scratch: Path) -> Iterator[Finding]:
    """The 1B shape with random weights, which seldom end an answer early. The first step is not timed."""
    prompts, group = 16, 8
    file = scratch / "prompts.csv"
    file.write_text("prompt\n" + "".join(f"Prompt {number:093}\n" for number in range(prompts)))
    job: dict[str, Section] = {
        "model": LLAMA_1B,
        "data": {"kind": "prompts", "path": str(file)},
        "rl": {"group": group, "answer_tokens": 256},
        "reward": {"pattern": "e"},
        "train": {"steps": ENDLESS, "batch": prompts, "precision": "bf16"},
        "optimizer": {"lr": 1e-6},
        "cluster": {"dead_after": "10min"},
    }
    with TroupeJob(troupe, job, device, 1, scratch) as run:
        first, *timed = run.steps_since(0, 6)
    tokens = sum(step["answer_length"] for step in timed) * prompts * group
    yield Finding(
        "GRPO on 1B: tokens answered and learnt from a second", tokens / (timed[-1]["time"] - first["time"]), digits=0
    )
