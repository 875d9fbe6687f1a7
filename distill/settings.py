"""The settings of training, as a recipe's tables give them. docs/training.md explains each."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..runtime.preprocess import MAX_SIZE

Count = Annotated[int, Meta(ge=1)]
Whole = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(gt=0, lt=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a recipe. A misspelt key is an error."""


class Augment(Settings, frozen=True, kw_only=True):
    """How the views of a training image vary, beyond flips."""

    #: The share of the side that a view shows, unscaled. The network is then used on whole images.
    window: Annotated[float, Meta(gt=0, le=1)] = 1.0
    shift: Annotated[float, Meta(ge=0, le=1)] = 0.0
    crop_area: Annotated[float, Meta(gt=0, le=1)] = 1.0
    turns: bool = False
    blur_radius: Amount = 0.0


class Training(Settings, frozen=True, kw_only=True):
    """One network and its schedule."""

    arch: str
    pretrained: bool = True
    image_size: Annotated[int, Meta(ge=32, le=MAX_SIZE)]
    epochs: Count
    batch_size: Annotated[int, Meta(ge=2)] = 32
    images_per_class: Count = 4
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0)]
    head_rate_factor: Amount = 1.0
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Amount = 0.0
    schedule: Literal["one-cycle", "exponential"] = "one-cycle"
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.98
    label_smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    clip_norm: Annotated[float, Meta(gt=0)] = 5.0
    frozen_stride: Whole = 0
    frozen_depthwise: bool = False
    patience: Count = 30
    keep: Literal["best", "last"] = "best"
    augment: Augment = Augment()


class Distillation(Settings, frozen=True, kw_only=True):
    """What the student learns from the teacher."""

    method: str
    #: In how many orientations the teacher sees each image, for its cache. With 0 it sees every view, live.
    views: Annotated[int, Meta(ge=0, le=8)] = 0
    cache_gb: Amount = 8.0
    #: A folder of more images, which the teacher labels.
    unlabelled: str = ""
    losses: dict[str, dict[str, object]] = {}
