"""From a file or an array to the model's uint8 input. Training, calibration and the board all come through here."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Any, Iterator, Literal, Optional, Tuple, Union

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from .errors import ImageError

Pixels = NDArray[np.uint8]
ImageSource = Union[str, "os.PathLike[str]", NDArray[Any], Image.Image]

MAX_PIXELS = 80_000_000
MAX_SIZE = 4096
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")


class Preprocess(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How an image becomes a model's input. It travels in checkpoints and in the manifest.

    `mean` and `std` apply to pixels scaled to 0-1. They are inside every exported graph, and are here for the record.
    """

    size: int
    #: The share of the shorter side that a centred square keeps. None stretches the whole image to size x size.
    crop: Optional[float]
    mean: Tuple[float, ...]
    std: Tuple[float, ...]
    resize: Literal["reduce+bilinear"]
    bands: Literal["RGB"]

    def __post_init__(self) -> None:
        if not 8 <= self.size <= MAX_SIZE:
            raise ValueError(f"the image size must be from 8 to {MAX_SIZE}, not {self.size}")
        if self.crop is not None and not 0 < self.crop <= 1:
            raise ValueError(f"the crop must be above 0 and at most 1, not {self.crop}")
        if len(self.mean) != 3 or len(self.std) != 3 or min(self.std) <= 0:
            raise ValueError("mean and std need three values each, and std must be positive")

    @classmethod
    def rgb(
        cls,
        size: int,
        mean: tuple[float, ...] = IMAGENET_MEAN,
        std: tuple[float, ...] = IMAGENET_STD,
        crop: float | None = None,
    ) -> Preprocess:
        """Make the settings for 8-bit colour images."""
        return cls(size=size, crop=crop, mean=mean, std=std, resize="reduce+bilinear", bands="RGB")


def load_image(source: ImageSource, preprocess: Preprocess) -> Pixels:
    """Turn a path, a Pillow image or an H x W (x C) uint8 array into size x size x 3 RGB pixels.

    Raises ImageError, which names the file and the cause.
    """
    if isinstance(source, np.ndarray) and source.dtype == np.uint8 and preprocess.crop in (None, 1):  # noqa: SIM102
        if source.shape == (preprocess.size, preprocess.size, 3):
            return source
    return Scene(source).model_input(preprocess)


class Scene:
    """One image, which can give inputs of several sizes without repeating a decode.

    Every format is first shrunk by the same power of two, the largest that keeps the target size. A JPEG does
    that while it decodes, several times faster, and others by averaging, which gives nearly the same pixels.
    """

    def __init__(self, source: ImageSource) -> None:
        self._source = source
        self._reduced: dict[int, Image.Image] = {}

    def pixels(self) -> Pixels:
        """Return the whole image, upright, as H x W x 3."""
        with self._open() as image:
            return np.asarray(self._reduce(image, 1))

    def model_input(self, preprocess: Preprocess) -> Pixels:
        """Return the size x size x 3 input."""
        size, crop = preprocess.size, preprocess.crop
        with self._open() as image:
            spare = min(image.size) * (crop or 1) / size
            reduced = self._reduce(image, next((factor for factor in (8, 4, 2) if factor <= spare), 1))
            box = None
            if crop is not None:
                width, height = reduced.size
                side = min(width, height) * crop
                box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
            if box or reduced.size != (size, size):
                reduced = reduced.resize((size, size), Image.Resampling.BILINEAR, box)
            return np.asarray(reduced)

    @contextmanager
    def _open(self) -> Iterator[Image.Image]:
        """Yield the image, not yet decoded, and turn whatever goes wrong with it into an ImageError."""
        source = self._source
        try:
            if isinstance(source, np.ndarray):
                yield _from_array(source)
            elif isinstance(source, Image.Image):
                yield _checked(source).copy()
            else:
                with Image.open(source, formats=_FORMATS) as image:
                    yield _checked(image)
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else "image in memory"
            raise ImageError(f"{name}: {_cause(error, name)}") from error

    def _reduce(self, image: Image.Image, factor: int) -> Image.Image:
        if factor not in self._reduced:
            if factor == 1:
                self._reduced[1] = _upright_rgb(image)
            elif image.format in ("JPEG", "MPO"):
                image.draft("RGB", (image.width // factor, image.height // factor))
                self._reduced[factor] = _upright_rgb(image)
            else:
                self._reduced[factor] = self._reduce(image, 1).reduce(factor)
        return self._reduced[factor]


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"expected uint8 pixels as height x width x 3, not {array.dtype} of shape {array.shape}")
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _checked(image: Image.Image) -> Image.Image:
    """Refuse what Pillow would silently clip to 8 bits or cut to three bands."""
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width} x {image.height} pixels is over the limit of {MAX_PIXELS:,}")
    deep = image.mode[0] in "IF"
    if image.format == "PNG":
        deep = any(";16" in str(tile[3]) for tile in getattr(image, "tile", None) or ())
    elif image.format == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        deep = max(tags.get(ExifTags.Base.BitsPerSample, (1,))) > 8
        if 0 in tags.get(ExifTags.Base.ExtraSamples, ()):  # 0 marks a band that is not alpha, such as near infrared.
            raise ValueError(f"it has {tags[ExifTags.Base.SamplesPerPixel]} bands, and cckd reads grey or RGB images")
    if deep:
        raise ValueError("it has more than 8 bits a band, and cckd reads 8-bit images")
    return image


def _cause(error: Exception, path: str) -> str:
    if not isinstance(error, Image.UnidentifiedImageError):
        return getattr(error, "strerror", None) or str(error)
    if not os.path.getsize(path):
        return "the file is empty"
    return "not an 8-bit grey or RGB image in a format that cckd reads"
