"""What reading a table or a text costs at one size and at ten times that, through `troupe eval` on a job file."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

from processes import BenchError, Event

ROWS = 100_000


def sentence(noise: random.Random) -> str:
    """Some words are common and ever more are rare, as in a language."""
    return " ".join(f"w{int(noise.paretovariate(0.3)) % 10**6}" for _ in range(12))


Row = Callable[[int, random.Random], str]
TABLE = 'model.kind = "mlp"\ndata = {kind = "csv", label = "y"'
TEXTS = 'model.kind = "text-classifier"\ndata = {kind = "csv", label = "y", text = "text"'
RUNNING_TEXT = 'model = {kind = "gpt2", layers = 1, context = 8}\ndata = {kind = "text"'

# For each kind of file: the job's beginning, the header, and row number i.
KINDS: dict[str, tuple[str, str, Row]] = {
    "table.csv": (TABLE, "id,x,town,y\n", lambda i, noise: f"u{i},{noise.random():.5f},t{i % 50},{i % 2}"),
    "texts.csv": (TEXTS, "text,y\n", lambda i, noise: f"{sentence(noise)},{i % 2}"),
    "text.txt": (RUNNING_TEXT, "", lambda _, noise: sentence(noise)),
    "text.jsonl": (RUNNING_TEXT, "", lambda _, noise: json.dumps({"text": sentence(noise)})),
}


def write_rows(file: Path, rows: int, header: str, row: Row) -> None:
    noise = random.Random(1)
    with file.open("w") as sink:
        sink.write(header)
        sink.writelines(f"{row(i, noise)}\n" for i in range(rows))


def read_once(troupe: Path, job: Path) -> tuple[float, float]:
    """CPU seconds and peak MiB, with an empty cache."""
    command = [str(troupe), "eval", str(job), "--device", "cpu", "--threads", "1"]
    usage = [sys.executable, "-S", str(Path(__file__).with_name("usage.py"))]
    environment = {**os.environ, "XDG_CACHE_HOME": mkdtemp(dir=job.parent)}
    done = subprocess.run([*usage, *command], capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 0:
        raise BenchError(f"failed: {done.stderr}")
    seconds, memory = map(float, done.stdout.split())
    return seconds, memory


def measure(troupe: Path, rounds: int, scratch: Path) -> list[Event]:
    results = []
    for name, (keys, header, row) in KINDS.items():
        job = scratch / "job.toml"
        job.write_text(f'{keys}, path = "{name}", valid = "few-{name}"}}\ntrain.batch = 8\n')
        write_rows(scratch / f"few-{name}", 2, header, row)
        for rows in (ROWS, 10 * ROWS):
            write_rows(scratch / name, rows, header, row)
            seconds, memory = min(read_once(troupe, job) for _ in range(rounds))
            size = (scratch / name).stat().st_size / 2**20
            results.append({"file": name, "rows": rows, "MiB": size, "CPU ms": 1000 * seconds, "peak MiB": memory})
    return results
