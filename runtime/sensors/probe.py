"""Reading kernel files and system tools that may be absent, forbidden or broken."""

from __future__ import annotations

import subprocess
from pathlib import Path


def read_text(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        # An idle thermal zone answers "try again", which an unbuffered read turns into None.
        with path.open("rb", buffering=0) as file:
            return (file.read() or b"").decode(errors="replace").strip()
    except OSError:
        return ""


def read_integer(path: Path) -> int | None:
    """Return the number in a file, or None."""
    try:
        return int(read_text(path))
    except ValueError:
        return None


def tool_output(*command: str) -> str:
    """Return what a tool prints, or "" if it is missing, fails or hangs."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=3, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
