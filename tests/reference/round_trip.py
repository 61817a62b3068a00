"""Fine-tunes published models with Troupe, exports them, and checks that their own libraries give Troupe's loss."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
import transformers
from pretrained import LANGUAGE_MODELS, RESNET
from safetensors.torch import load_file
from torchvision import transforms

CONTEXT = 32
TOLERANCE = 1e-4


def troupe(*arguments):
    return subprocess.run([sys.argv[1], *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def fine_tuned(folder, settings):
    """Troupe's loss before and after three steps, and the exported model's folder."""
    place = Path(tempfile.mkdtemp(dir=folder))
    job, run, model = place / "job.toml", place / "run", place / "model"
    settings |= {"train.steps": 3, "train.batch": 4, "optimizer.lr": 1e-4}
    job.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    troupe("train", job, "--out", run)
    troupe("export", run, "--to", model, "--dtype", "f32")
    return [json.loads(troupe("eval", what, "--json"))["loss"] for what in (job, run)], model


def language_model(folder, settings):
    text = folder / "text.txt"
    text.write_text("".join(f"Line {i}: the café sold {i * i} cups of tea.\n" for i in range(8)))
    train = folder / "train.txt"
    train.write_text(text.read_text().replace("Line", "Day"))
    data = {"data.kind": "text", "data.path": str(train), "data.valid": str(text), "data.context": CONTEXT}
    losses, exported = fine_tuned(folder, settings | data)
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(exported)(text.read_text()).input_ids)
    model, report = transformers.AutoModelForCausalLM.from_pretrained(exported, output_loading_info=True)
    assert not any(report.values()), report
    logits = torch.cat([model(inputs[None]).logits[0] for inputs in tokens[:-1].split(CONTEXT)])
    return losses, F.cross_entropy(logits, tokens[1:]).item()


def resnet(folder):
    train, images = folder / "train", folder / "valid"
    torch.manual_seed(0)
    for i in range(12):
        place = (train, images)[i % 2] / f"class-{i % 3}"
        place.mkdir(parents=True, exist_ok=True)
        transforms.ToPILImage()(torch.rand(3, 224, 224)).save(place / f"{i}.png")
    data = {"data.kind": "images", "data.path": str(train), "data.valid": str(images), "data.crop_ratio": 1}
    losses, exported = fine_tuned(folder, {"model.from": RESNET} | data)
    config = json.loads((exported / "config.json").read_text())
    model = getattr(torchvision.models, config["architecture"])(num_classes=config["num_classes"]).eval()
    model.load_state_dict(load_file(exported / "model.safetensors"))
    normalize = transforms.Normalize(config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"])
    samples = torchvision.datasets.ImageFolder(images, transforms.Compose([transforms.ToTensor(), normalize]))
    inputs, targets = torch.utils.data.default_collate(list(samples))
    return losses, F.cross_entropy(model(inputs), targets).item()


def cases(folder):
    for name in LANGUAGE_MODELS:
        yield name, language_model(folder, {"model.from": name})
    for name in LANGUAGE_MODELS[1:]:
        yield f"{name} with LoRA", language_model(folder, {"model.from": name, "lora.rank": 4, "lora.alpha": 64})
    for kind in ("gpt2", "llama"):
        yield f"{kind} on bytes", language_model(folder, {"model.kind": kind, "model.width": 64})
    yield RESNET, resnet(folder)


if __name__ == "__main__":
    agree = True
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name, ((before, after), theirs) in cases(Path(scratch)):
            print(f"{name}: loss {before:.6f}, fine-tuned {after:.6f}, in its own library {theirs:.6f}", flush=True)
            agree &= abs(after - theirs) < TOLERANCE < abs(after - before)
    sys.exit(not agree)
