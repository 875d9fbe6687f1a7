"""A run's folder: where each file is, and the rule that one run never overwrites another."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from ..distill.checkpoint import progress_path, read_card
from ..distill.scenes import Scenes
from ..runtime.dataset import write_dataset
from ..runtime.errors import CckdError, listing
from ..runtime.files import StrPath, write_atomic
from .config import Config, differences, read_config


class RunFolder:
    """The paths of one run."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.split = self.path / "split.csv"
        self.teacher = self.path / "teacher.safetensors"
        self.student = self.path / "student.safetensors"
        self.cache = self.path / "cache"
        self.bundle = self.path / "bundle"
        self.report = self.path / "report.json"
        self.page = self.path / "report.html"
        self.int8_answers = self.path / "int8.answers"
        #: Those of `compare`.
        self.compared = self.path / "students"
        self.comparison = self.path / "compare.json"
        #: Those of `fit`.
        self.candidates = self.path / "candidates"
        self.search = self.path / "fit.json"
        self.probe_kit = self.path / "probe-kit.tar.gz"

    def compared_student(self, method: str, seed: int) -> Path:
        """Return the checkpoint of one student of a comparison."""
        return self.compared / f"{method}-{seed}.safetensors"

    def students(self) -> list[Path]:
        """List the checkpoints of the students that have begun to train here, finished or not."""
        others = sorted(path for each in (self.compared, self.candidates) for path in each.glob("*.safetensors"))
        return [path for path in (self.student, progress_path(self.student), *others) if path.exists()]

    def read_config(self) -> Config:
        """Return the run's settings."""
        if not self.config.is_file():
            raise CckdError(
                f"{self.path} is not a run: it has no config.toml. `cckd run` or `cckd teacher` starts one."
            )
        return read_config(self.config)

    def check_settings(self, config: Config) -> None:
        """Refuse settings that differ from those of a stage that has begun here, or a folder that is no run."""
        if not self.config.exists():
            if self.path.is_file() or any(not each.name.startswith(".") for each in self.path.glob("*")):
                raise CckdError(f"{self.path} is not empty, and is not a run. Choose another --out.")
            return
        saved, students = self.read_config(), self.students()
        fixed: tuple[str, ...] = ()
        if self.teacher.exists() or progress_path(self.teacher).exists() or students:
            fixed += ("seed", "train_ratio", "val_ratio", "bands", "teacher")
        if students:
            fixed += ("student", "distill")
        if self.bundle.exists():
            fixed += ("export",)
        unused = {*saved.distill.losses, *config.distill.losses} - self._used_losses(students, saved)
        free = tuple(f"distill.losses.{name}." for name in unused)
        changes = (each for each in differences(saved, config) if not each[0].startswith(free))
        self.refuse_changes([each for each in changes if each[0].startswith(fixed)])

    def _used_losses(self, students: Iterable[Path], saved: Config) -> set[str]:
        """Name the terms of these students' methods. A compared student has its method in its file's name."""
        methods = (
            path.name.partition("-")[0] if path.parent == self.compared else saved.distill.method for path in students
        )
        return {term for method in methods for term in method.split("+")}

    def refuse_changes(self, changes: Sequence[tuple[str, object, object]]) -> None:
        """Raise an error that lists these settings, each with its old and new value, if there are any."""
        if changes:
            advice = "start a run with another --out"
            if self.teacher.exists() and all(key.startswith(("student", "distill")) for key, _, _ in changes):
                advice += f". Give that one {self.split} as DATA and --teacher {self.path}, to reuse this teacher"
            raise listing(
                f"{self.path} holds a different run. Repeat its settings, or {advice}",
                [f"{key} is {old!r} there, not {new!r}" for key, old, new in changes],
                most=8,
            )

    def check_data(self, scenes: Scenes, checkpoints: Iterable[Path]) -> None:
        """Refuse data that is not what these checkpoints, finished or not, were trained on."""
        for path in (each for final in checkpoints for each in (final, progress_path(final))):
            if path.exists() and not scenes.matches(read_card(path, _Trained).data_key):
                raise CckdError(
                    f"{self.path} holds a different run: the images, their labels or the split have changed since "
                    f"{path.name} was trained. Restore the data, or choose another --out."
                )

    def save(self, config: Config, scenes: Scenes) -> None:
        """Write the settings and the split."""
        write_atomic(self.config, msgspec.toml.encode(config))
        write_dataset(self.split, scenes.samples)


class _Trained(msgspec.Struct):
    data_key: str
