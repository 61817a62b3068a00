"""Has examples/tracking/track.py follow a job into MLflow and into Weights & Biases, with their own clients.

    pip install mlflow wandb
    python tests/system/outside_trackers.py --out FOLDER

MLflow keeps its store in --out, and the other client works offline. Their telemetry is off, and nothing is sent.
The job loses its only worker and goes back to a checkpoint, is killed, and is resumed.
"""

import argparse
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

TRACK = Path(__file__).parents[2] / "examples/tracking/track.py"
JOB = """
model = {kind = "mlp", hidden = [16]}
data = {kind = "random", valid = 0.001}
train = {batch = 2048, micro_batch = 64, steps = 1_000_000, exact = true}
eval.every = 5
checkpoint.every = 20
"""


def logged(run):
    values = {"train/loss": [], "train/lr": [], "valid/loss": [], "valid/accuracy": []}
    for event in map(json.loads, (run / "log.jsonl").read_text().split("\n")[:-1]):
        side = {"step": "train", "eval": "valid"}.get(event["event"])
        for key, value in event.items():
            values.get(f"{side}/{key}", []).append((event["step"], value))
    return values


def wait_until(what, condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.2)


def wandb_records(file):
    """The client's file is in LevelDB's log format, behind a header of its own."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record, block, header = file.read_bytes(), 7, b"", 32768, 7
    while at + header <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + header : at + header + length]
        at += header + length
        at += -at % block if -at % block < header else 0
        if kind in (1, 4):  # A whole record, or its last part.
            yield Record.FromString(record)
            record = b""


def check_wandb(track, run, out):
    subprocess.run([*track, "wandb"], check=True)
    (file,) = out.glob("wandb/offline-run-*/*.wandb")
    rows, config = [], {}
    for record in wandb_records(file):
        rows.append(
            {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        )
        config |= {item.key: json.loads(item.value_json) for item in record.config.update}
    assert config["train.batch"] == 2048
    for name, values in logged(run).items():
        assert [(row["_step"], row[name]) for row in rows if name in row] == values != [], name
        print(f"Weights & Biases: {name} has the log's {len(values)} values")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--troupe", type=Path, default="build/bin/troupe")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    arguments = parser.parse_args()
    troupe, out = arguments.troupe.resolve(), arguments.out.resolve()
    out.mkdir()
    os.chdir(out)
    os.environ |= {"MLFLOW_TRACKING_URI": f"sqlite:///{out}/mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_DIR": str(out)}
    os.environ |= {f"WANDB_{kind}_DIR": str(out / "wandb") for kind in ("CACHE", "CONFIG", "DATA")}
    import mlflow

    client = mlflow.MlflowClient()
    experiment = client.create_experiment("troupe")
    run = out / "run"
    (out / "job.toml").write_text(JOB)
    train = [troupe, "train", "job.toml", "--out", run, "--device", "cpu", "--workers", "1"]
    track = [sys.executable, TRACK, run, "--troupe", troupe, "--to"]

    def sent(name):
        runs = client.search_runs([experiment])
        history = client.get_metric_history(runs[0].info.run_id, name) if runs else []
        return sorted((metric.step, metric.value) for metric in history)

    job = subprocess.Popen(train)
    try:
        wait_until("a status", (run / "status.json").exists)
        follower = subprocess.Popen([*track, "mlflow"])
        wait_until("live losses", lambda: len(sent("train/loss")) > 25)
        os.kill(json.loads((run / "status.json").read_text())["workers"][0]["pid"], signal.SIGKILL)
        reached = len(logged(run)["train/loss"])
        wait_until("losses after the failure", lambda: len(sent("train/loss")) > reached + 5)
    finally:
        job.kill()
        job.wait()
    assert follower.wait(60) == 0
    assert client.search_runs([experiment])[0].info.status == "KILLED"

    subprocess.run([*train, "--set", f"train.steps={len(logged(run)['train/loss']) + 10}"], check=True)
    subprocess.run([*track, "mlflow"], check=True)
    (only,) = client.search_runs([experiment])
    assert (only.info.status, only.data.params["train.batch"]) == ("FINISHED", "2048")
    for name, values in logged(run).items():
        assert sent(name) == values != [], name
        print(f"MLflow: {name} has the log's {len(values)} values, each once")
    check_wandb(track, run, out)


if __name__ == "__main__":
    main()
