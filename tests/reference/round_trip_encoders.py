"""Holds each published encoder, and what Troupe tunes and exports of it, to transformers and PEFT."""

import csv
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from PIL import Image
from round_trip_tuning import troupe

TEXT_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
IMAGE_MODELS = ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50"]
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TOLERANCE = 1e-3
ROWS = [
    {
        "text": f"Line {i}: the café sold {i * i} cups of {'good ' * (i % 5)}tea.",
        "other": " ".join([f"Was day {i} a good one?"] * (1 + i % 3)),
        "kind": ["tea", "coffee", "cake"][i % 3],
        "mood": ["positive", "negative"][i % 2],
        "price": 1000 + 37.5 * i,
        "hot": i % 2,
        "sweet": i // 3 % 2,
    }
    for i in range(12)
]


def write_data(folder):
    with (folder / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ROWS[0])
        writer.writeheader()
        writer.writerows(ROWS)
    generator = np.random.default_rng(0)
    for i in range(6):
        place = folder / "images" / f"class-{i % 3}"
        place.mkdir(parents=True, exist_ok=True)
        small = Image.fromarray(generator.integers(40, 216, (9, 9, 3), dtype=np.uint8))
        small.resize((256 + 20 * i, 330 - 10 * i), Image.Resampling.BILINEAR).save(place / f"{i}.png")


def trained(folder, name, settings):
    """Two steps, on the table unless the settings say otherwise."""
    place = Path(tempfile.mkdtemp(dir=folder))
    data = (
        {"data.path": "../images"}
        if name in IMAGE_MODELS
        else {"data.path": "../rows.csv", "data.text": "text", "data.label": "kind"}
    )
    settings = {"model.from": name, "train.steps": 2, "train.batch": 3} | data | settings
    (place / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    troupe("train", place / "job.toml", "--out", place / "run", "--workers", 1)
    return place / "run"


def exported(run, *flags):
    folder = Path(tempfile.mkdtemp(dir=run.parent))
    troupe("export", run, "--to", folder, *flags)
    return folder


def auto_class(name):
    kind = "Image" if name in IMAGE_MODELS else "Sequence"
    return getattr(transformers, f"AutoModelFor{kind}Classification")


def load(name, folder):
    model, report = auto_class(name).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def inputs_for(run, name, folder, columns=("text",)):
    if name in IMAGE_MODELS:
        images = [Image.open(file) for file in sorted((run.parents[1] / "images").glob("*/*"))]
        return transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")(images, return_tensors="pt")
    texts = ([row[column] for row in ROWS] for column in columns)
    return transformers.AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")


def difference(run, name, model, inputs, names=None):
    """The largest between logits, which probabilities give but for a shift; or between numbers, in deviations."""
    data = run.parents[1] / ("images" if name in IMAGE_MODELS else "rows.csv")
    logits = model(**inputs).logits
    if logits.shape[1] == 1:
        ours = torch.tensor(
            [float(row["prediction"]) for row in csv.DictReader(io.StringIO(troupe("predict", run, data)))]
        )
        return ((ours - logits[:, 0]).abs().max() / np.std([row["price"] for row in ROWS])).item()
    rows = [
        json.loads(line) for line in troupe("predict", run, data, "--probabilities", "--format", "jsonl").splitlines()
    ]
    ours = torch.tensor(
        [[row["probabilities"][each] for each in names or model.config.id2label.values()] for row in rows]
    )
    if model.config.problem_type == "multi_label_classification":
        return (ours.logit() - logits).abs().max().item()
    return (ours.log() - logits.log_softmax(-1)).abs().max().item()


def as_exported(folder, name, settings, columns=("text",)):
    run = trained(folder, name, settings)
    export = exported(run)
    return run, export, difference(run, name, load(name, export), inputs_for(run, name, export, columns))


def of_family(folder, name):
    # At a rate of 0 the body stays as it was published, so transformers loads it from there and only the head from us.
    run, export, _ = as_exported(
        folder,
        name,
        {"optimizer.lr": 0, "model.freeze": ["*.normalization.*"]} if "resnet" in name else {"optimizer.lr": 0},
    )
    ours = load(name, export)
    options = {"id2label": ours.config.id2label, "ignore_mismatched_sizes": True}
    published = auto_class(name).from_pretrained(name, **options)
    published.load_state_dict(
        {key: values for key, values in ours.state_dict().items() if "classifier" in key}, strict=False
    )
    yield "as published", difference(run, name, published, inputs_for(run, name, export))
    yield "tuned", as_exported(folder, name, {})[2]
    if "resnet" in name:
        return
    run, export, found = as_exported(folder, name, {"lora.rank": 4, "lora.alpha": 64})
    yield "with LoRA merged", found
    if name in IMAGE_MODELS:
        return
    adapted = peft.PeftModel.from_pretrained(
        auto_class(name).from_pretrained(name, **options), exported(run, "--format", "peft")
    )
    yield "as an adapter", difference(run, name, adapted, inputs_for(run, name, export))


def of_heads(folder):
    name = TEXT_MODELS[0]
    yield "several labels", as_exported(folder, name, {"data.label": ["hot", "sweet"]})[2]
    yield "a number", as_exported(folder, name, {"data.label": "price"})[2]
    for each in (name, TEXT_MODELS[3]):
        yield "a pair", as_exported(folder, each, {"data.text": ["text", "other"]}, ("text", "other"))[2]

    run = trained(folder, SENTIMENT, {"data.label": "mood", "optimizer.lr": 0})
    inputs = inputs_for(run, SENTIMENT, SENTIMENT)
    yield (
        "a published head of classes",
        difference(run, SENTIMENT, load(SENTIMENT, SENTIMENT), inputs, ["negative", "positive"]),
    )
    run = trained(folder, RANKER, {"data.text": ["text", "other"], "data.label": "price", "optimizer.lr": 0})
    inputs = inputs_for(run, RANKER, RANKER, ("text", "other"))
    yield "a published head of a number", difference(run, RANKER, load(RANKER, RANKER), inputs)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    largest = 0.0
    for subject in sys.argv[2:] or [*TEXT_MODELS, *IMAGE_MODELS, "heads"]:
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            write_data(Path(scratch))
            found = list(of_heads(Path(scratch)) if subject == "heads" else of_family(Path(scratch), subject))
        print(f"{subject}: logits differ by", ", ".join(f"{each:.0e} {what}" for what, each in found), flush=True)
        largest = np.max([largest, *(each for _, each in found)])
    sys.exit(not largest < TOLERANCE)
