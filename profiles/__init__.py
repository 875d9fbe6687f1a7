"""Device profiles: one TOML file a board, their loader, and detection of the board in use."""

from .profile import Profile, ProfileError, detect_profile, load_profile, profile_names

__all__ = ["Profile", "ProfileError", "detect_profile", "load_profile", "profile_names"]
