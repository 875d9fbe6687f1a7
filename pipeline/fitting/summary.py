"""A search's result in words and rows, for the terminal and the page."""

from ...runtime.table import number, table
from ..report import Report
from .record import Search
from .trial import Trial

HEADERS = ("Candidate", "Variant", "p50 ms", "MB", "Epochs", "Validation %", "")
_NEAREST = 5


def timed_on(search: Search) -> str:
    """Name the machine that the search's latencies come from."""
    return search.device.board or search.device.cpu


def trial_rows(search: Search) -> list[list[str]]:
    """List the candidates that trained, the furthest first. If none did, list those nearest to the budget."""
    trained = sorted(
        (each for each in search.trials if each.epochs), key=lambda t: (not t.score, -t.epochs, -t.accuracy)
    )
    return [_row(each, search) for each in trained or sorted(search.trials, key=search.request.budget.usage)[:_NEAREST]]


def _row(trial: Trial, search: Search) -> list[str]:
    accuracy = number(trial.accuracy if trial.epochs else None) + (
        f" ± {trial.score.margin:.2f}" if trial.score else ""
    )
    fate = "dropped" if trial.epochs and not trial.score else "on the front" if trial in search.front() else ""
    if trial.name == search.winner:
        fate = "winner" if search.met else "nearest"
    figures = number(trial.latency_ms), number(trial.bytes / 1e6), str(trial.epochs)
    return [trial.name, trial.variant, *figures, accuracy, fate]


def findings(search: Search, report: Report | None) -> list[str]:
    """Say whether the budget is met, and where the winner falls short when it is measured again."""
    budget, best = search.request.budget, search.best
    figures = (
        f"{best.name} in {best.variant}: {best.latency_ms:.2f} ms on {timed_on(search)}, {best.bytes / 1e6:.2f} MB"
    )
    if best.score:
        figures += f", {best.score.accuracy:.2f}% on the validation images"
    if search.met:
        lines = [f"The best for {budget} is {figures}."]
    else:
        lines = [f"Nothing meets the budget of {budget}. The nearest is {figures}."]
    if search.met and not budget.surely_met_by(best):
        lines.append("That is within the validation images' noise of the accuracy asked for.")
    return lines + (_second_look(search, report) if report and search.winner else [])


def _second_look(search: Search, report: Report) -> list[str]:
    budget, shipped = search.request.budget, report.default_variant
    subject, accuracy = ("it", shipped.accuracy)
    if accuracy is None:
        subject, accuracy = f"{shipped.name} cannot run here, and the PyTorch student", report.student.accuracy
    short = accuracy is not None and accuracy < (budget.min_accuracy or 0)
    ending = f", which FALLS SHORT of {budget.min_accuracy:g}%." if short else "."
    lines = [f"On the test split {subject} scores {number(accuracy)}%{ending}"]
    again = shipped.latency_ms.p50 if shipped.latency_ms and report.device == search.device else 0
    if budget.max_latency_ms and again > budget.max_latency_ms:
        lines.append(f"Timed again it took {again:.2f} ms, which is OVER {budget.max_latency_ms:g} ms.")
    return lines


def format_search(search: Search, report: Report | None) -> str:
    """Lay out what `cckd fit` prints."""
    minutes, seconds = divmod(round(search.seconds), 60)
    trained, wanted = sum(each.epochs > 0 for each in search.trials), search.request.config.student.epochs
    short = f" There was time for {search.epochs} of the {wanted} epochs." if 0 < search.epochs < wanted else ""
    return "\n".join(
        [
            table(HEADERS, trial_rows(search), text_columns=(0, 1, 6)),
            f"\nThe whole search took {minutes} min {seconds} s. Of the {len(search.trials)} candidates that it timed, "
            f"it trained {trained}.{short}",
            *findings(search, report),
        ]
    )
