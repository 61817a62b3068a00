"""Times transformers' Trainer on a job's table of texts, and prints the seconds a step."""

import argparse
import csv
import json
import time
from pathlib import Path
from typing import Any

import transformers


class Stopwatch(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(time.perf_counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=json.loads)
    parser.add_argument("padding", choices=["longest", "grouped"])
    for name in ("warmup", "timed"):
        parser.add_argument(name, type=int)
    parser.add_argument("scratch")
    args = parser.parse_args()
    name, data, train = args.job["model"]["from"], args.job["data"], args.job["train"]

    with Path(data["path"]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    classes = sorted({row[data["label"]] for row in rows})
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    samples = [{**tokenizer(row[data["text"]]), "label": classes.index(row[data["label"]])} for row in rows]
    options = transformers.TrainingArguments(
        args.scratch,
        per_device_train_batch_size=train["batch"],
        max_steps=args.warmup + args.timed,
        max_grad_norm=train["clip"],
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length" if args.padding == "grouped" else "random",
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        logging_strategy="no",
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(classes))
    stopwatch = Stopwatch()
    trainer = transformers.Trainer(
        model, options, train_dataset=samples, processing_class=tokenizer, callbacks=[stopwatch]
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    print(json.dumps({"seconds": (stopwatch.ends[-1] - stopwatch.ends[args.warmup - 1]) / args.timed}))


if __name__ == "__main__":
    main()
