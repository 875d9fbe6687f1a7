"""A run's settings: a recipe, then the user's file, then the options, each overriding the last."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec

from ..distill.settings import Distillation, Settings, Share, Training, Whole
from ..export.settings import Export
from ..runtime.bands import MAX_BANDS, band_numbers
from ..runtime.errors import CckdError, unknown
from ..runtime.files import StrPath, check_format, convert, read_toml
from ..runtime.named_data import data_path

FORMAT = 1
_RECIPES = Path(__file__).parent / "recipes"

type Table = dict[str, Any]
type Band = Annotated[int, msgspec.Meta(ge=1, le=MAX_BANDS)]


class Config(Settings, frozen=True, kw_only=True):
    """The content of config.toml: every setting of a run."""

    format: int = FORMAT
    recipe: str
    data: str
    seed: Whole = 0
    train_ratio: Share = 0.8
    val_ratio: Share = 0.1
    #: The bands to use, counted from 1. Empty suits grey and three-band images.
    bands: Annotated[tuple[Band, ...], msgspec.Meta(max_length=MAX_BANDS)] = ()
    #: A teacher that is already trained. Empty fine-tunes one.
    teacher_checkpoint: str = ""
    teacher: Training
    student: Training
    distill: Distillation
    export: Export = Export()


class Options(TypedDict, total=False):
    """The options of `run`, named as on the command line. None leaves the recipe's value."""

    recipe: str | None
    config: StrPath | None
    profile: StrPath | None
    backends: Sequence[str] | None
    budget: float | None
    teacher: StrPath | None
    student: str | None
    method: str | None
    unlabelled: StrPath | None
    no_pretrained: bool
    student_from_scratch: bool
    epochs: int | None
    teacher_epochs: int | None
    train_ratio: float | None
    image_size: int | None
    teacher_image_size: int | None
    seed: int | None
    bands: Sequence[int] | str | None


_KEYS = {
    "recipe": "recipe",
    "profile": "export.profile",
    "backends": "export.backends",
    "budget": "export.budget",
    "teacher": "teacher.arch",
    "student": "student.arch",
    "method": "distill.method",
    "unlabelled": "distill.unlabelled",
    "epochs": "student.epochs",
    "teacher_epochs": "teacher.epochs",
    "train_ratio": "train_ratio",
    "image_size": "student.image_size",
    "teacher_image_size": "teacher.image_size",
    "seed": "seed",
    "bands": "bands",
}


def recipe_names() -> list[str]:
    """List the built-in recipes."""
    return sorted(path.stem for path in _RECIPES.glob("*.toml"))


def resolve_config(data: StrPath, options: Options, saved: Config | None = None) -> Config:
    """Work out every setting. With `saved`, the options change that run's settings in place of a recipe's."""
    path = options.get("config")
    table = _read_table(path) if path else {}
    if not saved and table.keys() >= {"format", "recipe", "data", "teacher", "student", "distill"}:
        # A run's own file is complete. What its recipe has gained since must not change its repeat.
        saved, table = convert(table, Config, path), {}
    chosen = _merged(table, _option_table(options), {"data": data_path(data)})
    name = chosen.get("recipe", saved.recipe if saved else "quick")
    if name not in recipe_names():
        raise unknown("recipe", name, recipe_names())
    recipe = {"recipe": name, **_read_recipe(name)}
    from_scratch = recipe.pop("from_scratch", {})
    method = from_scratch.pop("method", None)
    base = msgspec.to_builtins(saved) if saved else recipe
    if saved and name != saved.recipe:
        base = _merged(base, {key: recipe[key] for key in ("student", "distill")})
    for role in ("teacher", "student"):
        turned_off = isinstance(chosen.get(role), dict) and chosen[role].get("pretrained") is False
        if turned_off and base[role].get("pretrained", True):
            base = _merged(base, {role: from_scratch})
            if role == "student" and method and base["distill"]["method"] == recipe["distill"]["method"]:
                base = _merged(base, {"distill": {"method": method}})
    origin = f"the settings in {path} and the options" if path else "the options"
    return convert(_merged(base, chosen), Config, origin)


def read_config(path: Path) -> Config:
    """Read a run's config.toml."""
    return convert(_read_table(path), Config, path)


def differences(old: Config, new: Config) -> Iterator[tuple[str, object, object]]:
    """Yield the dotted name, old value and new value of each setting that differs."""
    before, after = (dict(_flat(msgspec.json.decode(msgspec.json.encode(each)))) for each in (old, new))
    return ((key, before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key))


def _read_recipe(name: str) -> Table:
    table = read_toml(_RECIPES / f"{name}.toml", dict)
    return _merged(_read_recipe(table.pop("extends")), table) if "extends" in table else table


def _read_table(path: StrPath) -> Table:
    table = read_toml(path, dict)
    if not table:
        raise CckdError(f"{path} holds no settings. Write one a line, such as: seed = 1")
    check_format(table.get("format"), FORMAT, path)
    return table


def _option_table(options: Options) -> Table:
    if strangers := options.keys() - Options.__annotations__.keys():
        raise unknown("option", min(strangers), Options.__annotations__)
    given: Table = {_KEYS[name]: value for name, value in options.items() if name in _KEYS and value not in (None, ())}
    if teacher := given.get("teacher.arch"):
        is_file = os.path.isfile(teacher) or os.path.isfile(Path(teacher) / "teacher.safetensors")
        if is_file or os.sep in str(teacher) or Path(teacher).suffix in (".safetensors", ".pt", ".pth"):
            given["teacher_checkpoint"] = os.path.abspath(given.pop("teacher.arch"))
        else:
            given["teacher_checkpoint"] = ""
    if isinstance(bands := given.get("bands"), str):
        given["bands"] = band_numbers(bands)
    if folder := given.get("distill.unlabelled"):
        given["distill.unlabelled"] = os.path.abspath(folder)
    if profile := given.get("export.profile"):
        given["export.profile"] = os.path.abspath(profile) if os.path.isfile(profile) else str(profile)
    if options.get("no_pretrained"):
        given["teacher.pretrained"] = False
    if options.get("no_pretrained") or options.get("student_from_scratch"):
        given["student.pretrained"] = False
    table: Table = {}
    for key, value in given.items():
        section, _, name = key.rpartition(".")
        (table.setdefault(section, {}) if section else table)[name] = value
    return table


def _merged(*tables: Mapping[str, Any]) -> Table:
    merged: Table = {}
    for table in tables:
        for key, value in table.items():
            nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = _merged(merged[key], value) if nested else value
    return merged


def _flat(table: Table, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
