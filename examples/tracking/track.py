"""Sends a run's job, losses and scores to MLflow or to Weights & Biases, and follows it until it ends.

    python track.py runs/a --to mlflow
    python track.py runs/a --to wandb

Each client takes its server and its key from its usual settings. The same command later sends only what is new.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ENDS = {"finished": "FINISHED", "stopped": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}


class Point(NamedTuple):
    name: str  # As in TensorBoard: train/loss, valid/accuracy.
    value: float
    step: int
    time: float


class Log:
    """Gives each value of log.jsonl once, though the file is rotated or is cut back to a checkpoint."""

    def __init__(self, file: Path, sent: dict[str, int]) -> None:
        self.file, self.sent, self.offset, self.last_line = file, sent, 0, b""

    def news(self) -> Iterator[Point]:
        if not self.file.exists():
            return
        with self.file.open("rb") as lines:
            lines.seek(self.offset - len(self.last_line))
            if lines.read(len(self.last_line)) != self.last_line:
                self.offset, self.last_line = lines.seek(0), b""
            for line in lines:
                try:
                    event = json.loads(line if line.endswith(b"\n") else b"")
                except ValueError:
                    return  # It is being written.
                self.offset, self.last_line = self.offset + len(line), line
                yield from self.points(event)

    def points(self, event: dict[str, Any]) -> Iterator[Point]:
        side = {"step": "train", "eval": "valid"}.get(event["event"])
        for key, value in event.items() if side else ():
            name = f"{side}/{key}"
            if key not in ("step", "time") and type(value) in (int, float) and event["step"] > self.sent.get(name, 0):
                self.sent[name] = event["step"]
                yield Point(name, value, event["step"], event["time"])


class MLflow:
    def __init__(self, project: str, name: str, run_id: str, job: dict[str, Any]) -> None:
        import mlflow

        self.entities, self.client = mlflow.entities, mlflow.MlflowClient()
        experiment = mlflow.set_experiment(project).experiment_id
        known = self.client.search_runs([experiment], f"tags.troupe_run = '{run_id}'")
        run = known[0] if known else self.client.create_run(experiment, run_name=name, tags={"troupe_run": run_id})
        self.id = run.info.run_id
        self.sent = {key: self.last_step(key) for key in run.data.metrics}
        new = {key: value for key, value in job.items() if key not in run.data.params}  # MLflow lets none change.
        self.client.log_batch(self.id, params=[self.entities.Param(key, str(value)) for key, value in new.items()])
        self.client.update_run(self.id, status="RUNNING")

    def last_step(self, key: str) -> int:
        return int(max(metric.step for metric in self.client.get_metric_history(self.id, key)))

    def send(self, points: list[Point]) -> None:
        metrics = [self.entities.Metric(name, value, int(1000 * when), step) for name, value, step, when in points]
        self.client.log_batch(self.id, metrics=metrics)

    def close(self, state: str) -> None:
        self.client.set_terminated(self.id, ENDS[state])


class WeightsAndBiases:
    def __init__(self, project: str, name: str, run_id: str, job: dict[str, Any]) -> None:
        import wandb

        # What it would find out by itself is of this script and this machine, and not of the job.
        settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, disable_git=True, console="off")
        self.run = wandb.init(project=project, name=name, id=run_id, resume="allow", settings=settings)
        self.run.config.update(job, allow_val_change=True)
        self.sent: dict[str, int] = {}
        self.first_step = self.run.step  # It takes no earlier one.

    def send(self, points: list[Point]) -> None:
        for point in points:
            if point.step >= self.first_step:
                self.run.log({point.name: point.value}, step=point.step)

    def close(self, state: str) -> None:
        self.run.finish(exit_code=int(state == "failed"))


def dotted(table: dict[str, Any], start: str = "") -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, value in table.items():
        keys |= dotted(value, f"{start}{name}.") if isinstance(value, dict) else {start + name: value}
    return keys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="the run folder")
    parser.add_argument("--to", choices=["mlflow", "wandb"], required=True)
    parser.add_argument("--project", default="troupe", help="the experiment, in MLflow's words (default: troupe)")
    parser.add_argument("--troupe", default="troupe", help="the program (default: the one on the PATH)")
    arguments = parser.parse_args()
    run = arguments.run.resolve()

    def state() -> str:
        """Only the program can tell that a job was killed."""
        try:
            answer = subprocess.run([arguments.troupe, "status", run, "--json"], stdout=subprocess.PIPE, check=True)
        except FileNotFoundError:
            sys.exit(f"error: there is no program {arguments.troupe}; name it with --troupe")
        except subprocess.CalledProcessError as error:
            sys.exit(error.returncode)
        return str(json.loads(answer.stdout)["state"])

    while state() == "starting":
        time.sleep(1)
    record = json.loads((run / "run.json").read_text(encoding="utf-8"))
    job = dotted(tomllib.loads((run / "job.toml").read_text(encoding="utf-8")))
    job |= {f"origin.{key}": record["origin"][key] for key in ("folder", "step") if "origin" in record}
    tracker = (MLflow if arguments.to == "mlflow" else WeightsAndBiases)(arguments.project, run.name, record["id"], job)

    log = Log(run / "log.jsonl", tracker.sent)
    while True:
        now = state()  # Asked first, since a job's log is whole before it says that it has ended.
        news = log.news()
        while points := list(itertools.islice(news, 1000)):
            tracker.send(points)
        if now in ENDS:
            break
        time.sleep(2)
    tracker.close(now)


if __name__ == "__main__":
    main()
