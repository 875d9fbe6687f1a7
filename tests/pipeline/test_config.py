import msgspec
import pytest

from cckd.pipeline.config import read_config, recipe_names, resolve_config
from cckd.runtime import CckdError


def test_the_paper_recipe_has_the_papers_settings():
    config = resolve_config("data", {"recipe": "paper"})
    found = [
        (
            each.image_size,
            each.epochs,
            each.batch_size,
            each.learning_rate,
            each.optimizer,
            each.momentum,
            each.patience,
        )
        for each in (config.teacher, config.student)
    ]
    assert found == [(224, 160, 64, 1e-4, "sgd", 0.9, 30), (224, 240, 32, 0.05, "sgd", 0.9, 30)]
    assert (config.distill.method, config.distill.views) == ("cckd", 0)
    assert config.distill.losses["cckd"] == {"weight": 50, "ramp_epochs": 20, "strides": [4, 8, 16, 32], "max_side": 0}


def test_options_override_the_file_which_overrides_the_recipe(tmp_path):
    (tmp_path / "my.toml").write_text('\ufeffrecipe = "paper"\nseed = 3\n[student]\nepochs = 5\nbatch_size = 8\n')
    config = resolve_config("data", {"config": tmp_path / "my.toml", "epochs": 7, "seed": 0, "method": None})
    assert (config.student.epochs, config.student.batch_size, config.student.image_size, config.seed) == (7, 8, 224, 0)


def test_a_student_from_scratch_gets_its_own_rate_and_leaves_the_teacher_alone():
    usual, scratch = (resolve_config("data", {"student_from_scratch": flag}) for flag in (False, True))
    assert scratch.teacher == usual.teacher
    assert not scratch.student.pretrained
    assert scratch.student.learning_rate > usual.student.learning_rate


def test_a_student_from_scratch_learns_from_logits_too_unless_a_method_was_chosen():
    def method(saved=None, **options):
        return resolve_config("data", {"recipe": "best", **options}, saved).distill.method

    assert method() == "hint"
    assert method(student_from_scratch=True) == "hint+kd"
    assert method(student_from_scratch=True, method="hint") == "hint"
    assert method(student_from_scratch=True, recipe="paper") == "cckd"
    assert method(resolve_config("data", {"recipe": "best", "method": "nst"}), student_from_scratch=True) == "nst"


@pytest.mark.parametrize("recipe", recipe_names())
def test_a_saved_config_repeats_the_run(tmp_path, recipe):
    config = resolve_config("data", {"recipe": recipe, "no_pretrained": True, "backends": ("tflite",), "seed": 4})
    (tmp_path / "config.toml").write_bytes(msgspec.toml.encode(config))
    assert (
        read_config(tmp_path / "config.toml") == resolve_config("data", {"config": tmp_path / "config.toml"}) == config
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[student]\nepoch = 3", "unknown key 'student.epoch'; choose from arch, .*epochs"),
        ("train_ratio = 60", "train_ratio must be a number below 1.0, not 60"),
        ("student = 3", "student must be a table, not 3"),
        ('[student]\nepochs = "5"', 'student.epochs must be a whole number, not the text "5"'),
        ("[student]\nepochs = 0", "student.epochs must be a whole number of at least 1, not 0"),
        ('[student]\noptimizer = "Adam"', 'student.optimizer must be "adamw" or "sgd", not "Adam"'),
        ("bands = [4, 0]", "bands.2 must be a whole number of at least 1, not 0"),
        ("# seed = 1", "holds no settings"),
        ("seed = 1\nrecipe = quick", "line 2, 'recipe = quick', is not valid TOML"),
        ("seed\xa0= 1", r"seed\\xa0= 1"),
        pytest.param("a = " + "[" * 100_000, "nested too deeply", id="deep"),
        ("format = 2", "Upgrade cckd"),
        ("seed = ", "Cannot read"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(CckdError, match=cause) as caught:
        resolve_config("data", {"config": tmp_path / "my.toml"})
    assert "my.toml" in str(caught.value)


def test_a_saved_config_gains_nothing_from_a_recipe_that_has_changed(tmp_path):
    table = msgspec.to_builtins(resolve_config("data", {}))
    del table["distill"]["losses"]["kd"], table["student"]["augment"]
    (tmp_path / "config.toml").write_bytes(msgspec.toml.encode(table))
    assert resolve_config("data", {"config": tmp_path / "config.toml"}) == read_config(tmp_path / "config.toml")


def test_a_teacher_by_name_replaces_a_lent_one():
    saved = resolve_config("data", {"teacher": "other/teacher.safetensors"})
    config = resolve_config("data", {"teacher": "resnet50"}, saved)
    assert (config.teacher.arch, config.teacher_checkpoint) == ("resnet50", "")


def test_a_recipe_keeps_what_it_does_not_change_of_the_one_that_it_extends():
    quick, best = (resolve_config("data", {"recipe": name}) for name in ("quick", "best"))
    assert best.student.epochs > quick.student.epochs
    assert (best.student.arch, best.distill.losses) == (quick.student.arch, quick.distill.losses)
