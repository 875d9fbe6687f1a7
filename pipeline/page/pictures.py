"""Scenes and heat maps as images inside the page."""

import base64
import io

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...runtime.preprocess import Pixels

_SIDE = 128


def data_uri(content: bytes, kind: str) -> str:
    """Return an address that holds the image itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def to_rgb(pixels: Pixels) -> Pixels:
    """Show H x W x C pixels in colour: the first three channels or, where there are fewer, the first as grey."""
    return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1].repeat(3, -1)


def thumbnail(pixels: Pixels, heat: NDArray[np.float32] | None = None) -> str:
    """Return a small JPEG of a model's input, under a heat map from 0 to 1 of any size if there is one."""
    image = Image.fromarray(to_rgb(pixels)).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    if heat is not None:
        smooth = np.asarray(Image.fromarray(heat).resize(image.size, Image.Resampling.BILINEAR))
        colours = Image.fromarray(matplotlib.colormaps["turbo"](smooth, bytes=True)[..., :3])
        image = Image.blend(image.convert("L").convert("RGB"), colours, 0.5)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75 if heat is not None else 85, optimize=True)
    return data_uri(file.getvalue(), "jpeg")
