"""PyTorch's side of the check of losses: trains from Troupe's first weights on the batch that Troupe was given."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from shapes import Section
from torch_models import make_network
from torch_trainer import Batch, Trainer
from workloads import WORKLOADS, Mode, image_side


def read_bytes(file: Path, header: int = 0) -> Tensor:
    return torch.frombuffer(bytearray(file.read_bytes()), dtype=torch.uint8, offset=header)


def read_batch(model: Section, folder: Path) -> Batch:
    if "vocab" in model:
        tokens = read_bytes(folder / "text").long().unfold(0, model["context"] + 1, 1)
        return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
    side = image_side(model)
    images = read_bytes(folder / "train-images-idx3-ubyte", header=16).view(-1, 1, side, side) / 255
    return images, read_bytes(folder / "train-labels-idx1-ubyte", header=8).long()


def load_network(model: Section, file: Path) -> nn.Module:
    network, weights = make_network(model), load_file(file)
    if model["kind"] == "resnet":  # IDX files hold grey images, here of ten classes.
        network.conv1 = nn.Conv2d(1, 64, 7, stride=2, padding=3, bias=False)
        network.fc = nn.Linear(network.fc.in_features, 10)
    if model["kind"] == "gpt2":  # Hugging Face stores its projections transposed.
        weights = {name: tensor.t() if ".c_" in name else tensor for name, tensor in weights.items()}
    network.load_state_dict(weights)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("device")
    for name in ("weights", "data", "log"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    workload = WORKLOADS[args.workload].for_curve()
    trainer = Trainer(load_network(workload.model, args.weights), workload, Mode(), args.device)
    batch = trainer.place(read_batch(workload.model, args.data))
    losses = [trainer.step(batch).item() for _ in range(workload.curve_steps)]
    args.log.write_text(json.dumps({"event": "losses", "losses": losses}) + "\n")


if __name__ == "__main__":
    main()
