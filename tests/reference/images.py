"""Writes images.safetensors: image files in many forms, and what Pillow and torchvision make of them."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from safetensors.torch import save_file
from torchvision import transforms

random = np.random.default_rng(0)


def noise(width, height, mode="RGB"):
    """Hard edges everywhere, so that a filter that is a little off shows, and bicubic overshoots."""
    return Image.frombytes(mode, (width, height), random.bytes(width * height * Image.getmodebands(mode)))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(values, bits, colour_type, interlaced):
    """The forms that Pillow reads but does not write."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    passes = [values[y::down, x::across] for x, y, across, down in adam7] if interlaced else [values]
    rows = b"".join(b"\0" + row.astype(f">u{bits // 8}").tobytes() for part in passes for row in part)
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], bits, colour_type, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def as_seen(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":  # Pillow would clip it.
        image = Image.fromarray((np.array(image) / 257).round().astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def forms():
    width, height = 23, 14
    inks = saved(noise(width, height, "CMYK"), "JPEG")
    transform = inks.index(b"Adobe") + 11
    yield "cmyk", inks
    yield "ycck", inks[:transform] + b"\2" + inks[transform + 1 :]
    yield "grey_jpeg", saved(noise(width, height, "L"), "JPEG")
    yield "progressive", saved(noise(width, height), "JPEG", progressive=True)
    yield "restarts", saved(noise(width, height), "JPEG", subsampling="4:2:2", restart_marker_blocks=1)
    yield "rgb_jpeg", saved(noise(width, height), "JPEG", keep_rgb=True)
    for mode in "L", "LA", "RGBA":
        yield f"png_{mode}", saved(noise(width, height, mode), "PNG")
    yield "one_bit", saved(noise(width, height).convert("1"), "PNG")
    yield "palette", saved(noise(width, height).quantize(11), "PNG")
    yield "clear_palette", saved(noise(width, height).quantize(4), "PNG", transparency=b"\0\x80\xff\xff")
    yield "grey_16", png(random.integers(65536, size=(height, width)), 16, 0, False)
    yield "colour_16", png(random.integers(256, size=(height, width, 3)) * 257, 16, 2, False)
    yield "interlaced", png(np.array(noise(width, height)), 8, 2, True)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ExifTags.Base.Make] = "camera"
        exif[ExifTags.Base.Orientation] = orientation
        yield f"exif_{orientation}", saved(noise(width, height), "JPEG", exif=exif)
        if orientation == 7:
            yield "exif_png", saved(noise(width, height), "PNG", exif=exif)
    for size in (1, 1), (3, 5), (10, 10), (2, 90), (97, 61):
        yield "size_{}_{}".format(*size), saved(noise(*size), "PNG")


def as_tensor(file):
    return torch.frombuffer(bytearray(file), dtype=torch.uint8)


tensors = {}
for name, file in forms():
    tensors[f"file.{name}"] = as_tensor(file)
    for interpolation in "bilinear", "bicubic":
        resize = transforms.Resize(10, transforms.InterpolationMode(interpolation))
        evaluate = transforms.Compose([resize, transforms.CenterCrop(9), transforms.PILToTensor()])
        tensors[f"{interpolation}.{name}"] = evaluate(as_seen(file)).contiguous()
save_file(tensors, Path(__file__).with_suffix(".safetensors"))
