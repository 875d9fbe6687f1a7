"""fit.json: the state of a search, which is also its result."""

import msgspec

from ...runtime.files import read_json
from ...runtime.results import Device
from ..config import Config
from ..run_folder import RunFolder
from .budget import Budget, front
from .trial import Trial

FORMAT = 1


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """What was asked. A search goes on only if this is the same."""

    budget: Budget
    #: The architectures that the candidates are cut from.
    students: list[str]
    #: Empty takes the usual ones.
    sizes: list[int]
    #: Before the winner replaces its student.
    config: Config


class Search(msgspec.Struct, kw_only=True):
    """The content of fit.json."""

    format: int = FORMAT
    request: Request
    #: The machine that every latency here comes from.
    device: Device
    #: Every candidate that was timed.
    trials: list[Trial]
    #: The length of every candidate's schedule: the recipe's, unless time is too short for that. 0 until planned.
    epochs: int = 0
    #: The name of the trial that became the run's student.
    winner: str | None = None
    #: The time spent, over all the commands that worked on it.
    seconds: float = 0.0

    @property
    def best(self) -> Trial:
        """The winner or, if no candidate was fast and small enough to train, the nearest to that."""
        found = (each for each in self.trials if each.name == self.winner)
        return next(found, None) or min(self.trials, key=self.request.budget.usage)

    @property
    def met(self) -> bool:
        """Whether the winner meets the budget. Its accuracy is that on the validation images."""
        return self.winner is not None and self.request.budget.met_by(self.best)

    def front(self) -> list[Trial]:
        """Return the fully trained candidates that no faster one matches in accuracy."""
        return front((each for each in self.trials if each.score), lambda each: each.accuracy)


def read_search(folder: RunFolder) -> Search | None:
    """Read a folder's fit.json, if it has one."""
    return read_json(folder.search, Search, FORMAT) if folder.search.exists() else None
