"""A Jetson's power mode."""

from __future__ import annotations

import re

from .probe import tool_output


def power_mode() -> str | None:
    """Return the mode's name, such as "MAXN". Its number would not do, as that differs between boards."""
    # /usr/sbin is not on every user's PATH.
    found = re.search(
        r"NV Power Mode: *(\S+)", tool_output("nvpmodel", "-q") or tool_output("/usr/sbin/nvpmodel", "-q")
    )
    return found[1] if found else None
