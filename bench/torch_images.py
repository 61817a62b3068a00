"""torchvision's side of `./dev bench images`: one thread makes every sample of a folder, and collates none."""

import json
import sys
import time

import torch
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def open_folder(folder: str, training: bool, decoder: str) -> datasets.ImageFolder:
    kit = transforms if decoder == "pillow" else v2
    crop = (
        [kit.RandomResizedCrop(224), kit.RandomHorizontalFlip()] if training else [kit.Resize(256), kit.CenterCrop(224)]
    )
    if decoder == "pillow":
        return datasets.ImageFolder(folder, kit.Compose([*crop, kit.ToTensor(), kit.Normalize(MEAN, DEVIATION)]))
    # What torchvision recommends for speed: its own decoder, and bytes until the end.
    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, DEVIATION, inplace=True)]
    return datasets.ImageFolder(folder, v2.Compose(crop + finish), loader=lambda path: io.decode_image(path, "RGB"))


def main() -> None:
    folder, purpose, decoder = sys.argv[1:]
    torch.set_num_threads(1)
    opening = time.perf_counter()
    samples = open_folder(folder, purpose == "training", decoder)
    opened = time.perf_counter()
    samples[0]
    loading = time.perf_counter()
    for index in range(len(samples)):
        samples[index]
    print(
        json.dumps({"images": len(samples), "open": opened - opening, "load": time.perf_counter() - loading}),
        flush=True,
    )
    sys.stdin.read()  # The caller reads our peak memory meanwhile.


if __name__ == "__main__":
    main()
