"""Device profiles: one TOML file a board, their loader, and detection of the board in use."""

from .detect import board_model, detect_profile, jetpack_version, l4t_release
from .profile import BACKENDS, PRECISIONS, Profile, ProfileError, load_profile, profile_names
from .trtexec import trtexec_command

__all__ = [
    "BACKENDS",
    "PRECISIONS",
    "Profile",
    "ProfileError",
    "board_model",
    "detect_profile",
    "jetpack_version",
    "l4t_release",
    "load_profile",
    "profile_names",
    "trtexec_command",
]
