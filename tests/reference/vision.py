"""What OpenCV, SciPy and torchvision make of small images. tests/ops/vision_test.cpp has a case of each name."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torchvision import ops
from torchvision.transforms import _functional_tensor, v2
from torchvision.transforms.v2 import functional as T

random = np.random.default_rng(0)
SIZES = {"pixel": (1, 1), "narrow": (3, 2), "odd": (7, 11)}
KERNEL = np.float32([[1, -2, 0, 3], [4, 1, -1, 0], [0, 2, 5, -3]]) / 8
MATRIX = np.float32([[0.9, 0.35, -0.6], [-0.27, 1.1, 0.8]])
RECTANGLE, CROSS, ELLIPSE = cv2.MORPH_RECT, cv2.MORPH_CROSS, cv2.MORPH_ELLIPSE


def element(shape, rows, columns):
    return cv2.getStructuringElement(shape, (columns, rows))


def warped(plane, order, mode, **options):
    """SciPy's matrix leads from the result to the source, and has rows before columns."""
    return ndimage.affine_transform(plane, MATRIX[::-1, 1::-1], MATRIX[::-1, 2], order=order, mode=mode, **options)


def turned(plane):
    height, width = plane.shape
    return cv2.warpAffine(plane, cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 25, 1.2), (width, height))


OF_PLANES = {
    "filter_reflect": lambda x: cv2.filter2D(x, -1, KERNEL),
    "filter_replicate": lambda x: cv2.filter2D(x, -1, KERNEL, borderType=cv2.BORDER_REPLICATE),
    "filter_symmetric": lambda x: cv2.filter2D(x, -1, KERNEL, borderType=cv2.BORDER_REFLECT),
    "filter_circular": lambda x: ndimage.correlate(x, KERNEL, mode="wrap"),
    "filter_constant": lambda x: ndimage.correlate(x, KERNEL, mode="constant", cval=90),
    "filter_large": lambda x: ndimage.correlate(x, np.tile(KERNEL, (4, 3)) / 12, mode="mirror"),
    "box_3": lambda x: cv2.blur(x, (3, 3)),
    "box_8_11": lambda x: cv2.blur(x, (11, 8)),
    "gaussian_5": lambda x: cv2.GaussianBlur(x, (5, 5), 1.2),
    "gaussian_7_9": lambda x: ndimage.gaussian_filter(x, 2, radius=(3, 4), mode="constant", cval=90),
    "median_3": lambda x: cv2.medianBlur(x, 3),
    "median_5": lambda x: cv2.medianBlur(x, 5),
    "median_9": lambda x: cv2.medianBlur(x.astype(np.uint8), 9).astype(np.float32),
    "median_3_5": lambda x: ndimage.median_filter(x, (3, 5), mode="constant", cval=90),
    "erode_rectangle": lambda x: cv2.erode(x, element(RECTANGLE, 2, 3)),
    "erode_cross_twice": lambda x: cv2.erode(x, element(CROSS, 3, 3), iterations=2),
    "erode_constant": lambda x: cv2.erode(x, element(ELLIPSE, 4, 4), borderValue=90),
    "dilate_rectangle": lambda x: cv2.dilate(x, element(RECTANGLE, 5, 6)),
    "dilate_ellipse": lambda x: cv2.dilate(x, element(ELLIPSE, 5, 7)),
    "dilate_own_reflect": lambda x: cv2.dilate(x, np.uint8([[1, 0, 0], [0, 0, 1]]), borderType=cv2.BORDER_REFLECT_101),
    "warp_forwards": lambda x: cv2.warpAffine(x, MATRIX, (9, 4)),
    "warp_constant": lambda x: warped(x, 1, "grid-constant", cval=90),
    "warp_reflect": lambda x: warped(x, 1, "mirror"),
    "warp_circular": lambda x: warped(x, 1, "grid-wrap"),
    "warp_nearest": lambda x: ndimage.affine_transform(
        x, [[1.1, -0.27], [0.35, 0.9]], [0.803, -0.607], order=0, mode="nearest"
    ),
    "turn": turned,
}


def filters():
    for size, shape in SIZES.items():
        x = random.integers(8, size=(2, 1, *shape)).astype(np.float32) * 35  # Few levels, so many ties.
        yield f"planes.{size}", x
        for name, function in OF_PLANES.items():
            yield f"{name}.{size}", np.stack([function(plane) for (plane,) in x])[:, None]
    for rows, columns in (3, 3), (4, 6), (9, 9), (15, 11), (5, 1):
        yield f"ellipse.{rows}x{columns}", element(ELLIPSE, rows, columns)


def colours():
    corners = np.indices((3, 3, 3)).reshape(3, -1).T * 127.5  # Greys, and ties between channels.
    rgb = np.concatenate([corners, random.integers(256, size=(50, 3))]).astype(np.uint8).reshape(7, 11, 3)
    for name, x in ("u8", rgb), ("f32", rgb / np.float32(255)):
        hsv = cv2.cvtColor(x, cv2.COLOR_RGB2HSV)
        yield f"{name}.gray", cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)[None]
        for space, values in ("rgb", x), ("hsv", hsv), ("back", cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)):
            yield f"{name}.{space}", values.transpose(2, 0, 1)


def components():
    for size, shape in (SIZES | {"row": (1, 70), "wide": (5, 66)}).items():
        masks = np.uint8([random.random(shape) < share for share in (0, 0.4, 0.6, 1)])
        yield f"masks.{size}", masks
        for neighbours, touching in (4, None), (8, np.ones((3, 3))):
            yield f"labels_{neighbours}.{size}", np.stack([ndimage.label(mask, touching)[0] for mask in masks])
        if size == "wide":  # With 4 neighbours, OpenCV numbers them as SciPy does.
            _, _, statistics, centroids = cv2.connectedComponentsWithStats(masks[2], connectivity=4)
            yield "statistics", np.concatenate([statistics, centroids], 1)


def suppression():
    corners = random.integers(30, size=(2, 200, 2))
    boxes = torch.tensor(np.concatenate([corners, corners + random.integers(12, size=(2, 200, 2))], 2)).float()
    scores = torch.tensor(random.integers(40, size=(2, 200))) / 40
    classes = torch.tensor(random.integers(3, size=(2, 200)))
    yield from {"nms.boxes": boxes, "nms.scores": scores, "nms.classes": classes}.items()
    for name, apart in ("kept", 0), ("kept_by_class", 100):
        kept = [ops.nms(*image, 0.25) for image in zip(boxes + apart * classes[..., None], scores, strict=True)]
        yield f"nms.{name}", torch.stack([F.pad(indices, (0, 200 - len(indices)), value=-1) for indices in kept])


def sampled(x, matrices):
    height, width = x.shape[2:]
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    backwards = torch.linalg.inv(torch.cat([matrices, torch.tensor([0, 0, 1.0]).expand(2, 1, 3)], 1))[:, :2]
    points = torch.einsum("nij,hwj->nhwi", backwards, torch.stack([columns, rows, rows * 0 + 1], 2).double())
    return F.grid_sample(x, points / torch.tensor([width - 1, height - 1]).double() * 2 - 1, align_corners=True)


def gram(x):
    return x.flatten(2) @ x.flatten(2).mT / x[0].numel()


def gradients():
    degrees = torch.tensor([360, 1, 1])[:, None, None]
    matrices = torch.tensor(np.stack([MATRIX * 1.013, MATRIX * -0.71 + 1.1]))
    cases = {
        "filter": (
            lambda x, k: F.conv2d(F.pad(x, (2, 1, 1, 1), "reflect"), k.expand(3, 1, 3, 4), groups=3),
            torch.tensor(KERNEL),
        ),
        "gaussian": (lambda x: T.gaussian_blur(x, [7, 5], [1.5, 1.5]),),
        "box": (lambda x: F.avg_pool2d(x, 3, 1, 1),),
        "median": (
            lambda x: F.pad(x, (1, 1, 1, 1), "replicate").unfold(2, 3, 1).unfold(3, 3, 1).flatten(4).median(4)[0],
        ),
        "dilate": (lambda x: F.max_pool2d(x, (5, 7), 1, (2, 3)),),
        "erode": (lambda x: -F.max_pool2d(-x, 5, 1, 2),),
        "warp": (sampled, matrices),
        "gray": (lambda x: (x * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, True).repeat(1, 3, 1, 1),),
        "to_hsv": (lambda x: _functional_tensor._rgb2hsv(x) * degrees,),
        "from_hsv": (_functional_tensor._hsv2rgb,),
        "gram": (
            lambda x, target: F.mse_loss(gram(x), gram(target).expand(2, 3, 3), reduction="none").mean((1, 2)),
            torch.rand(1, 3, 2, 3),
        ),
    }
    x = torch.rand(2, 3, 4, 5)
    yield "slopes.x", x
    for name, (function, *others) in cases.items():
        inputs = [each.double().requires_grad_() for each in (x, *others)]
        y = function(*inputs)
        weights = torch.randn(y.shape)
        yield from {f"slopes.{name}.y": y, f"slopes.{name}.weights": weights}.items()
        yield from ((f"slopes.{name}.other", other) for other in others)
        yield from ((f"slopes.{name}.d{i}", slope) for i, slope in enumerate(torch.autograd.grad(y, inputs, weights)))


def adjustments():
    levels = (torch.rand(3, 18, 17) ** 2 * 200 + 20).byte()
    x = levels / 255
    yield "adjust.levels", levels
    small = x[:, :7, :9]
    yield "adjust.hue", T.adjust_hue(small, -0.2)
    yield "adjust.sheared", T.affine(small, -20, [1, -2], 0.9, [10, -15], T.InterpolationMode.BILINEAR)
    augment = v2.RandAugment()
    for number, (name, (magnitudes, signed)) in enumerate(augment._AUGMENTATION_SPACE.items()):
        given = levels if name in ("Posterize", "Equalize") else x
        given = given if name == "Equalize" else given[:, :7, :9]
        sizes = magnitudes(31, *given.shape[1:])
        magnitude = 0 if sizes is None else float(sizes[20]) * (-1 if signed else 1)
        if name.startswith("Shear"):  # About the centre, where torchvision's RandAugment takes a corner.
            angles = np.degrees(np.arctan(magnitude)) * np.eye(2)[number - 1]
            y = T.affine(given, 0, [0, 0], 1, angles.tolist())
        else:
            y = augment._apply_image_or_video_transform(given, name, magnitude, augment.interpolation, augment._fill)
        yield f"adjust.{number}", T.to_dtype(y, torch.float32, scale=True)


def references():
    torch.manual_seed(0)
    parts = filters, colours, components, suppression, gradients, adjustments
    return {name: torch.as_tensor(values) for part in parts for name, values in part()}
