"""The image loader's rate on one core beside torchvision's, and its time and memory at ten times the data."""

import json
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from processes import Event, Program, peak_resident_bytes
from steps import KEEP_MEMORY

PHOTOS, CLASSES, IMAGES = 100, 10, 2000
PEERS = {"torchvision, Pillow": "pillow", "torchvision v2, tensors": "tensors"}


@dataclass
class Result:
    loader: str
    purpose: str  # "training" or "evaluation"
    images: int
    opening: list[float] = field(default_factory=list)  # Seconds.
    rates: list[float] = field(default_factory=list)  # Images a second.
    memory: int = 0  # Bytes.


def make_photo(seed: int, file: Path) -> None:
    """Of ImageNet's usual size and some 120 kB, with a photo's spectrum: amplitudes fall as 1 / frequency."""
    random = np.random.default_rng(seed)
    shape = (500, 375) if seed % 4 == 0 else (375, 500)
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) + 0.002
    planes = np.fft.irfft2(np.fft.rfft2(random.normal(size=(3, *shape))) / frequency, shape)
    levels = 128 + planes / planes.std() * np.array([50, 12, 12])[:, None, None]
    pixels = levels.clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    photo = Image.frombytes("YCbCr", shape[::-1], pixels.tobytes())
    photo.save(file, quality=85, subsampling="4:2:0" if seed % 2 else "4:4:4")


def make_folder(images: int, scratch: Path) -> Path:
    folder = scratch / f"images-{images}"
    for index in range(images):
        photo = scratch / f"photo-{index % PHOTOS}.jpg"
        if not photo.exists():
            make_photo(index, photo)
        link = folder / str(index % CLASSES) / f"{index}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(photo)
    return folder


def time_round(result: Result, troupe: Path, folder: Path) -> None:
    command: list[object] = [troupe.with_name("image_loader_bench"), folder, result.purpose]
    if result.loader in PEERS:
        command[0:1] = [sys.executable, Path(__file__).with_name("torch_images.py")]
        command.append(PEERS[result.loader])
    output = folder.with_suffix(".out")

    def report() -> Event | None:
        return next((json.loads(line) for line in output.read_text().splitlines() if line.endswith("}")), None)

    with Program(command, output, KEEP_MEMORY if result.loader in PEERS else {}) as program:
        seen = program.wait_for(report)
        result.memory = max(result.memory, peak_resident_bytes(program.process.pid))
    result.opening.append(seen["open"])
    result.rates.append(seen["images"] / seen["load"])


def measure(troupe: Path, with_peers: bool, rounds: int, scratch: Path) -> list[Result]:
    loaders = ["troupe", *(PEERS if with_peers else [])]
    results = [Result(loader, purpose, IMAGES) for purpose in ("training", "evaluation") for loader in loaders]
    results.append(Result("troupe", "training", 10 * IMAGES))
    folders = {images: make_folder(images, scratch) for images in (IMAGES, 10 * IMAGES)}
    for _ in range(rounds):
        for result in results:
            time_round(result, troupe, folders[result.images])
    return results


def table(results: list[Result]) -> list[list[str]]:
    rows = [["loader", "for", "images", "images/s a core", "range", "opening", "memory"]]
    for result in results:
        rates = [f"{statistics.median(result.rates):.0f}", f"{min(result.rates):.0f} to {max(result.rates):.0f}"]
        costs = [f"{statistics.median(result.opening):.3f} s", f"{result.memory / 2**20:.0f} MiB"]
        rows.append([result.loader, result.purpose, str(result.images), *rates, *costs])
    return rows
