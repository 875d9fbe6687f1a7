"""The public data sets that can be named in place of a folder, and where they are kept."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from .files import StrPath, cache_root


class NamedSet(NamedTuple):
    """A data set, with the counts that a whole copy has."""

    name: str
    classes: int
    images: int
    #: Its ZIP archive or, if `by_hand`, the page that offers it.
    url: str
    md5: str | None = None
    by_hand: bool = False

    @property
    def folder(self) -> Path:
        """Where it is unpacked."""
        return cache_root() / "datasets" / self.name

    @property
    def archive(self) -> Path:
        """Where the user may put a copy of its archive."""
        return self.folder.with_suffix(".zip")


_UCM = "https://hf.co/datasets/torchgeo/ucmerced/resolve/7c5ef3454d9b1cccfa7ccde0c01fc8f00a45909a/UCMerced_LandUse.zip"
_EUROSAT = "https://zenodo.org/records/7711810/files/EuroSAT_RGB.zip"

NAMED_SETS = {
    each.name: each
    for each in (
        NamedSet("ucm", 21, 2100, _UCM, "5b7ec56793786b6dc8a908e8854ac0e4"),
        NamedSet("eurosat", 10, 27000, _EUROSAT, "f46e308c4d50d4bf32fedad2d3d62f3b"),
        NamedSet("rsscn7", 7, 2800, "https://github.com/palewithout/RSSCN7/archive/refs/heads/master.zip"),
        NamedSet("aid", 30, 10000, "https://captain-whu.github.io/AID/", by_hand=True),
        NamedSet("rsc11", 11, 1232, "https://www.researchgate.net/publication/271647282_RS_C11_Database", by_hand=True),
    )
}


def named_set(data: StrPath) -> NamedSet | None:
    """Return the data set that `data` names. A `Path` is never a name, and nor is a folder or file that exists."""
    return NAMED_SETS.get(data.lower()) if isinstance(data, str) and not os.path.lexists(data) else None


def data_path(data: StrPath) -> str:
    """Return the absolute path of DATA. For a name, that is where the data set is or will be unpacked."""
    named = named_set(data)
    return os.path.abspath(named.folder if named else data)
