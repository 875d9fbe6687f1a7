"""Labelled images from class folders, split folders, a CSV file or a data set's name."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

import numpy as np
from numpy.typing import NDArray

from .download import fetch
from .errors import CckdError, listing
from .files import StrPath, write_atomic
from .manifest import MAX_CLASSES
from .named_data import NAMED_SETS, NamedSet, data_path, named_set
from .spreadsheet import csv_text, unguarded
from .walk import list_folder, walk_images

log = logging.getLogger(__name__)

_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_HEADER_WITHIN = 50


class Sample(NamedTuple):
    """One labelled image. `split` is "train", "val", "test", or "" where the data does not say."""

    path: str
    label: str
    split: str = ""


def read_dataset(data: StrPath) -> list[Sample]:
    """List the images of a folder of classes, a folder of splits, or a CSV file with `path,label[,split]`.

    The name of a public data set stands for its folder, which is downloaded at first use.
    """
    source = Path(data_path(data))
    if named := named_set(data):
        fetch(named, partial(_read_whole, named))
        return _read_whole(named, source, source)
    if not source.exists():
        raise CckdError(
            f"{data} does not exist. Give a folder of class folders, a CSV file with path,label, "
            f"or a data set's name: {', '.join(NAMED_SETS)}."
        )
    samples = _read_folder(str(source)) if source.is_dir() else _read_csv(source)
    if not samples:
        raise CckdError(f"{data} holds no labelled images. Put each class's images in a folder of its own.")
    _check_labels(samples, data)
    return samples


def held_out(samples: Sequence[Sample]) -> list[Sample]:
    """Return the images to score: the test part where there is one, else all."""
    return [sample for sample in samples if sample.split == "test"] or list(samples)


def class_indices(samples: Sequence[Sample], classes: Sequence[str]) -> NDArray[np.int64]:
    """Map labels to a model's outputs by name. A label that the model lacks is an error."""
    index = {name: position for position, name in enumerate(classes)}
    strangers = {sample.label: sample.path for sample in samples if sample.label not in index}
    if strangers:
        raise listing(
            f"These classes are not among the model's ({', '.join(classes)})",
            [f"'{label}', as in {path}" for label, path in strangers.items()],
        )
    return np.array([index[sample.label] for sample in samples], dtype=np.int64)


def write_dataset(path: StrPath, samples: Iterable[Sample]) -> None:
    """Save samples as a CSV file that `read_dataset` reads back."""
    write_atomic(path, csv_text([Sample._fields, *samples]))


def class_name(text: str) -> str:
    """Spell a class one way: macOS stores accents in folder names apart from their letters, and spaces vary."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _check_labels(samples: Sequence[Sample], data: StrPath) -> None:
    examples = {sample.label: sample.path for sample in samples}
    if len(examples) > MAX_CLASSES:
        raise CckdError(f"{data} has {len(examples):,} classes, over the limit of {MAX_CLASSES:,}.")
    spellings: dict[tuple[str, ...], str] = {}
    alike = [
        f"{first!r} and {label!r}, as for {path}"
        for label, path in examples.items()
        if (first := spellings.setdefault(_essence(label), label)) != label
    ]
    if alike:
        raise listing(
            f"Some labels in {data} differ only in letter case, spaces or punctuation. "
            "Spell each class one way, or give different classes different words",
            alike,
        )


def _essence(label: str) -> tuple[str, ...]:
    """Keep what tells classes apart: letters, symbols such as < and +, and numbers, since 1.1 is not 11."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    letters = "".join(letter for letter in plain if unicodedata.category(letter)[0] not in "CPZ")
    return (letters or plain, *re.findall(r"(?<!\w)-\d+|\d+", plain))


def _read_whole(named: NamedSet, folder: Path, origin: object) -> list[Sample]:
    samples = _read_folder(str(folder))
    classes = len({sample.label for sample in samples})
    if (classes, len(samples)) != (named.classes, named.images):
        raise CckdError(
            f"{origin} holds {len(samples):,} images in {classes} classes, and {named.name} has {named.images:,} in "
            f"{named.classes}. Remove any copy and get it again, or give its unpacked folder's path to use it as it is."
        )
    return samples


def _read_folder(folder: str, split: str = "") -> list[Sample]:
    loose, folders = list_folder(folder)
    filled = {child: os.path.basename(child) for child in folders if any(walk_images(child))}
    if loose and filled:
        log.warning("Skipping %d image(s) outside any class folder, such as %s", len(loose), loose[0])
    parts = {child: _PARTS[name.lower()] for child, name in filled.items() if name.lower() in _PARTS}
    if parts and not split:
        if len(parts) == len(filled):
            return [sample for child, part in parts.items() for sample in _read_part(child, part)]
        if any(list_folder(child)[1] for child in parts):
            others = ", ".join(name for child, name in filled.items() if child not in parts)
            raise CckdError(f"{folder} mixes split folders with others ({others}). Keep only train, val and test.")
    if len(filled) == 1:
        (only,) = filled
        if not list_folder(only)[0]:
            return _read_folder(only, split)
    return [Sample(path, class_name(name), split) for child, name in filled.items() for path in walk_images(child)]


def _read_part(folder: str, split: str) -> list[Sample]:
    samples = _read_folder(folder, split)
    if not samples:
        raise CckdError(f"The images in {folder} have no labels. Put each class's images in a folder of its own.")
    return samples


def _read_csv(file: Path) -> list[Sample]:
    try:
        lines = io.StringIO(file.read_text(encoding="utf-8-sig")).readlines()
        start, delimiter, columns = _find_header(file, lines)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        rows = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except UnicodeDecodeError as error:
        raise CckdError(f"{file} is not a folder, or a CSV file in UTF-8. Save a list as CSV UTF-8.") from error
    except csv.Error as error:
        raise CckdError(f"Cannot read {file}: {error}. Look for a quote that is never closed.") from error

    samples: dict[str, Sample] = {}
    problems = []
    for line, row in rows:
        if not any(row) or [cell.lower() for cell in row] == columns:
            continue
        cells = dict(zip(columns, map(unguarded, row)))
        path, label, split = (cells.get(name, "") for name in Sample._fields)
        sample = Sample(_locate(file.parent, path), class_name(label), _PARTS.get(split.lower(), ""))
        if any(row[len(columns) :]):
            problems.append(f"line {line}: more cells than the header has; quote a name that holds '{delimiter}'")
        elif not path or not label:
            problems.append(f"line {line}: no {'label' if path else 'path'}")
        elif split and not sample.split:
            problems.append(f"line {line}: the split is '{split}', not train, val or test")
        elif not os.path.isfile(sample.path):
            problems.append(f"line {line}: {sample.path} does not exist")
        elif samples.setdefault(sample.path, sample) != sample:
            problems.append(f"line {line}: {path} is listed earlier with another label or split")
    if len({bool(sample.split) for sample in samples.values()}) > 1:
        problems.append("some rows give a split and others do not")
    if problems:
        raise listing(f"Cannot use {file}", problems)
    return list(samples.values())


def _locate(folder: Path, path: str) -> str:
    """Find a listed file. The list may come from a system with other slashes, or another way to store accents."""
    slashed = path.replace("\\", "/")
    spellings = (path, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed), slashed)
    for spelling in spellings:
        found = os.path.normpath(os.path.expanduser(spelling) if spelling[:2] == "~/" else folder / spelling)
        if os.path.isfile(found):
            break
    return found


def _find_header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the number of the header's line, its delimiter and its names in lower case."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], start=1):
        for delimiter in ",;\t|":
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [cell.strip().lower() for cell in row]
            if columns.count("path") == 1 and columns.count("label") == 1:
                return number, delimiter, columns
    raise CckdError(f"{file} has no header row with the columns path and label (and, if you wish, split).")
