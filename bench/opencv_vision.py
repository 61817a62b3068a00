"""The vision ops beside OpenCV's, on one thread each.

Each side has the layout that suits it (planes for Troupe, interleaved colours for OpenCV), and writes into memory that
it already has.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import load_file

from vision import Array, spiral, time_troupe

HEIGHT, WIDTH = 720, 1280
random = np.random.default_rng(0)


@dataclass
class Case:
    op: str
    size: int
    note: str
    x: Array
    opencv: Callable[[], Array]
    other: Array = field(default_factory=lambda: np.zeros(1, np.float32))
    comparable: Callable[[Array], Array] = np.ravel  # Puts both sides' results into one form.


@dataclass
class Result:
    op: str
    note: str
    dtype: str
    troupe: float  # Seconds.
    opencv: float
    difference: float  # The largest between their results.


def picture(height: int, width: int, channels: int) -> Array:
    """Smooth shapes under some noise, as u8[height, width, channels]."""
    shapes = cv2.resize(
        random.normal(size=(height // 24, width // 24, channels)), (width, height), None, 0, 0, cv2.INTER_CUBIC
    )
    noise = random.normal(size=(height, width, channels))
    return np.asarray((128 + 50 * shapes.reshape(noise.shape) + 4 * noise).clip(0, 255), np.uint8)


def planes(image: Array) -> Array:
    return np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1)[None])


def image_cases(rgb: Array) -> Iterator[Case]:
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    one, three = np.empty_like(gray), np.empty_like(rgb)
    for op, x, code, to in [
        ("rgb_to_gray", rgb, cv2.COLOR_RGB2GRAY, one),
        ("gray_to_rgb", gray, cv2.COLOR_GRAY2RGB, three),
        ("rgb_to_hsv", rgb, cv2.COLOR_RGB2HSV, three),
        ("hsv_to_rgb", cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), cv2.COLOR_HSV2RGB, three),
    ]:
        yield Case(op, 0, "", planes(x), partial(cv2.cvtColor, x, code, to))
    for size in 3, 5, 7, 11, 31, 63:
        window, case = (size, size), partial(Case, size=size, note=f"{size} x {size}", x=gray)
        kernel = np.asarray(random.dirichlet(np.ones(size * size)).reshape(window), np.float32)
        yield case("filter2d", opencv=partial(cv2.filter2D, gray, -1, kernel, one), other=kernel)
        yield case("box_blur", opencv=partial(cv2.blur, gray, window, one))
        yield case("gaussian_blur", opencv=partial(cv2.GaussianBlur, gray, window, size / 5, one))
        if size <= 5 or rgb.dtype == np.uint8:  # OpenCV has no others.
            yield case("median_blur", opencv=partial(cv2.medianBlur, gray, size, one))
        yield case("erode", opencv=partial(cv2.erode, gray, cv2.getStructuringElement(cv2.MORPH_RECT, window), one))
        yield case(
            "dilate", opencv=partial(cv2.dilate, gray, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, window), one)
        )
    matrix = np.asarray(cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 20, 1.1), np.float32)
    for x, to, colours in (gray, one, "grey"), (rgb, three, "colour"):
        for size, name, flag in (1, "nearest", cv2.INTER_NEAREST), (2, "linear", cv2.INTER_LINEAR):
            warp = partial(cv2.warpAffine, x, matrix, (WIDTH, HEIGHT), to, flag)
            yield Case("warp_affine", size, f"{name}, {colours}", planes(x), warp, matrix)


def by_first_pixel(labels: Array) -> Array:
    """OpenCV numbers components in another order."""
    _, firsts, places = np.unique(labels.ravel(), return_index=True, return_inverse=True)
    return np.asarray(firsts[places])


def mask_cases(name: str, mask: Array) -> Iterator[Case]:
    labels = np.empty(mask.shape, np.int32)

    def label(neighbours: int) -> Array:
        return cv2.connectedComponents(mask, labels, neighbours)[1]

    def measure() -> Array:
        return cv2.connectedComponentsWithStats(mask, labels)[2][:, cv2.CC_STAT_AREA]

    for size in 4, 8:
        yield Case(
            "connected_components", size, f"{name}, {size}", mask, partial(label, size), comparable=by_first_pixel
        )
    yield Case("component_statistics", len(measure()) - 1, f"{name}, with labelling", mask, measure, comparable=np.sort)


def suppression_case(count: int, objects: int) -> Case:
    shapes = np.concatenate([random.integers(1000, size=(objects, 2)), random.integers(40, 200, size=(objects, 2))], 1)
    boxes = np.asarray(random.choice(shapes, count) + random.integers(-8, 9, size=(count, 4)), np.float64)
    corners = np.asarray(np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1), np.float32)
    scores = np.asarray(random.permutation(count) + 1, np.float32)
    suppress: Any = partial(cv2.dnn.NMSBoxes, boxes, scores, 0, 0.5)
    return Case(
        "nms", 0, f"{count} boxes on {objects} objects", corners, suppress, scores, lambda kept: kept[kept >= 0]
    )


def cases() -> Iterator[Case]:
    rgb = picture(HEIGHT, WIDTH, 3)
    yield from image_cases(rgb)
    yield from image_cases(np.asarray(rgb, np.float32))
    yield from mask_cases("blobs", np.asarray(cv2.blur(rgb[..., 0], (7, 7)) > 140, np.uint8))
    yield from mask_cases("noise", np.asarray(random.random((HEIGHT, WIDTH)) < 0.5, np.uint8))
    yield from mask_cases("spiral", spiral(HEIGHT, WIDTH))
    yield from (suppression_case(count, objects) for count, objects in [(1000, 20), (5000, 1000)])
    features = random.random((64, 128 * 128), np.float32)
    gram: Any = partial(cv2.gemm, features, features, 1 / features.size, None, 0, flags=cv2.GEMM_2_T)
    yield Case("gram_matrix", 0, "64 x 128 x 128", features[None], gram)


def time_opencv(case: Case) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        start = time.process_time()
        case.opencv()
        times.append(time.process_time() - start)
    return min(times)


def beside_opencv(program: Path, device: str, rounds: int, scratch: Path) -> list[Result]:
    cv2.setNumThreads(1)
    file = scratch / "operands.safetensors"
    results = []
    for case in cases():
        run = partial(time_troupe, program, device, case.op, case.size, case.x, case.other, file)
        times = [(run(), time_opencv(case)) for _ in range(rounds)]
        ours, theirs = load_file(file)["y"], case.opencv()
        apart = np.abs(
            case.comparable(ours) - case.comparable(planes(theirs) if theirs.ndim == 3 else theirs).astype(float)
        )
        troupe, opencv = map(min, zip(*times, strict=True))
        results.append(Result(case.op, case.note, str(case.x.dtype), troupe, opencv, float(apart.max())))
    return sorted(results, key=lambda result: (result.op, result.dtype))


def table(results: list[Result]) -> list[list[str]]:
    rows = [["op", "", "dtype", "Troupe, ms", "OpenCV, ms", "ratio", "at most 2", "largest difference"]]
    for each in results:
        ratio = each.troupe / each.opencv
        times = [f"{each.troupe * 1e3:.3f}", f"{each.opencv * 1e3:.3f}", f"{ratio:.2f}"]
        rows.append(
            [each.op, each.note, each.dtype, *times, "ok" if ratio <= 2 else "MISSED", f"{each.difference:.2g}"]
        )
    return rows
