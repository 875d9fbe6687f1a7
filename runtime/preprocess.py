"""From a file or an array to the model's uint8 input. Training, calibration and the board all come through here."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Any, Iterable, Iterator, Literal, Optional, Tuple, Union

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .bands import Bands
from .errors import ImageError, listing
from .header import read_header
from .parallel import thread_map
from .raster import Raster, as_raster, decode_raster
from .rgb import from_array, from_pillow, open_rgb, upright_rgb

Pixels = NDArray[np.uint8]
ImageSource = Union[str, "os.PathLike[str]", NDArray[Any], Image.Image]
#: "RGB" stands for 8-bit grey or colour images, taken as they are.
BandRule = Union[Literal["RGB"], Bands]

MAX_SIZE = 4096
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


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
    bands: BandRule

    def __post_init__(self) -> None:
        if not 8 <= self.size <= MAX_SIZE:
            raise ValueError(f"the image size must be from 8 to {MAX_SIZE}, not {self.size}")
        if self.crop is not None and not 0 < self.crop <= 1:
            raise ValueError(f"the crop must be above 0 and at most 1, not {self.crop}")
        if len(self.mean) != self.channels or len(self.std) != self.channels or min(self.std) <= 0:
            raise ValueError(f"mean and std need {self.channels} values each, and std must be positive")

    @property
    def channels(self) -> int:
        """The number of channels in the model's input."""
        return len(self.bands.numbers) if isinstance(self.bands, Bands) else 3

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

    def with_bands(self, bands: BandRule) -> Preprocess:
        """Return these settings for other bands. With another channel count, each gets the average mean and std."""
        mean, std, count = self.mean, self.std, len(bands.numbers) if isinstance(bands, Bands) else 3
        if count != self.channels:
            mean, std = ((round(sum(values) / len(values), 4),) * count for values in (mean, std))
        return msgspec.structs.replace(self, bands=bands, mean=mean, std=std)


def load_image(source: ImageSource, preprocess: Preprocess) -> Pixels:
    """Turn a path, a Pillow image or an array into size x size x channels pixels.

    An array is H x W (x bands), with all the bands and the type that a file would have.
    Raises ImageError, which names the file and the cause.
    """
    if isinstance(source, np.ndarray) and preprocess.bands == "RGB" and preprocess.crop in (None, 1):  # noqa: SIM102
        if source.dtype == np.uint8 and source.shape == (preprocess.size, preprocess.size, 3):
            return source
    return Scene(source).model_input(preprocess)


def check_images(paths: Iterable[str], preprocess: Preprocess, threads: int) -> None:
    """Decode every file, and raise one CckdError that lists all those that the model cannot take."""

    def fault(path: str) -> ImageError | None:
        try:
            load_image(path, preprocess)
        except ImageError as error:
            return error
        return None

    if errors := list(filter(None, thread_map(fault, paths, threads))):
        raise listing(f"Cannot read {len(errors)} image(s)", errors)


class Scene:
    """One image, which can give inputs of several sizes without repeating a decode.

    Every format is first shrunk by the same power of two, the largest that keeps the target size. A JPEG does
    that while it decodes, several times faster, and others by averaging, which gives nearly the same pixels.
    Every method raises ImageError for an image that it cannot use.
    """

    def __init__(self, source: ImageSource) -> None:
        self._source = source
        self._reduced: dict[int, Image.Image] = {}
        self._raster: Raster | None = None

    def pixels(self) -> Pixels:
        """Return the whole of an 8-bit grey or colour image, upright, as H x W x 3."""
        with self.blamed(), self._open() as image:
            return np.asarray(self._reduce(image, 1))

    def raster(self) -> Raster:
        """Return the whole of any image, upright, with all its bands in their own type."""
        if self._raster is None:
            with self.blamed():
                self._raster = _read_raster(self._source)
        return self._raster

    def model_input(self, preprocess: Preprocess) -> Pixels:
        """Return the size x size x channels input."""
        with self.blamed():
            if isinstance(preprocess.bands, Bands):
                planes = map(Image.fromarray, preprocess.bands.scale(self.raster().values))
                return np.dstack([_resize(each.reduce(_factor(each, preprocess)), preprocess) for each in planes])
            with self._open() as image:
                return _resize(self._reduce(image, _factor(image, preprocess)), preprocess)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever goes wrong in the block into an ImageError that names this image."""
        source = self._source
        try:
            yield
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else "image in memory"
            raise ImageError(f"{name}: {getattr(error, 'strerror', None) or error}") from error

    def _open(self) -> Image.Image:
        source = self._source
        if isinstance(source, np.ndarray):
            return from_array(source)
        return from_pillow(source) if isinstance(source, Image.Image) else open_rgb(source)

    def _reduce(self, image: Image.Image, factor: int) -> Image.Image:
        if factor not in self._reduced:
            if factor == 1:
                self._reduced[1] = upright_rgb(image)
            elif image.format in ("JPEG", "MPO"):
                image.draft("RGB", (image.width // factor, image.height // factor))
                self._reduced[factor] = upright_rgb(image)
            else:
                self._reduced[factor] = self._reduce(image, 1).reduce(factor)
        return self._reduced[factor]


def _factor(image: Image.Image, preprocess: Preprocess) -> int:
    spare = min(image.size) * (preprocess.crop or 1) / preprocess.size
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _resize(image: Image.Image, preprocess: Preprocess) -> Pixels:
    size, box = preprocess.size, None
    if preprocess.crop is not None:
        width, height = image.size
        side = min(width, height) * preprocess.crop
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    if box or image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BILINEAR, box)
    return np.asarray(image)


def _read_raster(source: ImageSource) -> Raster:
    if isinstance(source, np.ndarray):
        return as_raster(source)
    if isinstance(source, Image.Image):
        return _pillow_raster(source)
    header = read_header(source)
    # Pillow would divide a TIFF's colours by a fourth band that is marked as alpha.
    if header and (header.format == "TIFF" or header.layout.dtype != "uint8" or header.layout.bands > 4):
        return decode_raster(source, header)
    with open_rgb(source) as image:
        return _pillow_raster(image)


def _pillow_raster(image: Image.Image) -> Raster:
    upright = ImageOps.exif_transpose(image)
    return as_raster(np.asarray(upright_rgb(upright) if upright.mode in ("1", "P") else upright))
