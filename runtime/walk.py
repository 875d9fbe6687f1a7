"""Finding image files in folders."""

from __future__ import annotations

import os
from typing import Iterable, Iterator

from .errors import CckdError
from .files import StrPath

MAX_DEPTH = 32
_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".ppm", ".pgm", ".jp2")
_CLUTTER = ("__macosx", "@eadir", "$recycle.bin")


def list_folder(folder: StrPath) -> tuple[list[str], list[str]]:
    """Return the paths of a folder's images and of its sub-folders, sorted, without what systems and tools leave."""
    images: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in _CLUTTER:
                continue
            if entry.is_dir():
                folders.append(entry.path)
            elif name.endswith(_SUFFIXES):
                images.append(entry.path)
    return sorted(images), sorted(folders)


def walk_images(folder: StrPath, _above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield every image below a folder. Links are followed, except those that lead back up."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    if len(_above) > MAX_DEPTH:
        raise CckdError(f"{folder} is nested more than {MAX_DEPTH} folders deep.")
    images, folders = list_folder(folder)
    yield from images
    for child in folders:
        yield from walk_images(child, (*_above, real))


def expand_paths(paths: Iterable[StrPath]) -> Iterator[str]:
    """Yield each path, with the images below it in place of a folder."""
    for path in paths:
        if os.path.isdir(path):
            yield from walk_images(path)
        else:
            yield os.fspath(path)
