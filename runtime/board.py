"""Choosing the profile that a command works with."""

from __future__ import annotations

from ..profiles import Profile, ProfileError, detect_profile, load_profile
from .errors import CckdError
from .files import StrPath


def resolve_profile(profile: Profile | StrPath | None) -> Profile:
    """Load a profile given by name or path. With none, detect the board."""
    if isinstance(profile, Profile):
        return profile
    try:
        return detect_profile() if profile is None else load_profile(profile)
    except ProfileError as error:
        raise CckdError(str(error)) from error
