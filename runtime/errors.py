"""The errors that cckd reports to its users. The command line prints them and exits with status 2."""

from __future__ import annotations

from typing import Iterable, Sequence


class CckdError(Exception):
    """The job cannot run. The message names the file or value, the cause and, where there is one, the fix."""


class UnavailableError(CckdError):
    """This machine lacks a library or a device. The user's files are not at fault."""


class ImageError(CckdError):
    """One image cannot be used."""


def unknown(kind: str, value: object, choices: Iterable[str]) -> CckdError:
    """Make the error for a name that is not among `choices`."""
    return CckdError(f"Unknown {kind} '{value}'; choose from {', '.join(choices)}.")


def listing(title: str, problems: Sequence[object], most: int = 50) -> CckdError:
    """Make one error that lists many problems, so that the user can fix them in one go."""
    lines = [f"{title}:", *(f"  {problem}" for problem in problems[:most])]
    if len(problems) > most:
        lines.append(f"  and {len(problems) - most} more")
    return CckdError("\n".join(lines))
