import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.runtime import CckdError
from cckd.runtime.dataset import Sample, class_indices, class_name, held_out, read_dataset, write_dataset
from tests.fixtures import write_colours


@pytest.fixture
def data(tmp_path):
    return write_colours(tmp_path / "data", per_class=2)


def test_clutter_changes_nothing(data):
    clean = read_dataset(data)
    for place in (data, data / "red"):
        for name in (
            "__MACOSX/a.jpg",
            ".ipynb_checkpoints/a.png",
            "._a.jpg",
            ".DS_Store",
            "Thumbs.db",
            "a.png.aux.xml",
        ):
            (place / name).parent.mkdir(exist_ok=True)
            shutil.copy(clean[0].path, place / name)
    (data / "notes").mkdir()
    (data / "notes" / "readme.txt").touch()
    (data / "red" / "loop").symlink_to(data / "red")
    assert read_dataset(data) == clean


def test_a_wrapper_sub_folders_and_any_names_are_read(tmp_path):
    folder = write_colours(tmp_path / "top" / "Images", 2, ["dense forest", "rivie\u0300re", "农田"])
    (folder / "农田" / "2020").mkdir()
    (folder / "农田" / "000.png").rename(folder / "农田" / "2020" / "A.JPG")
    labels = [sample.label for sample in read_dataset(tmp_path / "top")]
    assert labels == ["dense forest"] * 2 + ["rivière"] * 2 + ["农田"] * 2


def test_split_folders_map_by_name_when_the_test_part_lacks_a_class(tmp_path):
    write_colours(tmp_path / "Train", 2, "abc")
    write_colours(tmp_path / "test", 1, "ac")
    (tmp_path / "test" / "b").mkdir()
    assert class_indices(held_out(read_dataset(tmp_path)), list("abc")).tolist() == [0, 2]
    write_colours(tmp_path / "test", 1, "d")
    with pytest.raises(CckdError, match=r"'d', as in .*000\.png"):
        class_indices(read_dataset(tmp_path), list("abc"))


def test_a_class_called_train_is_a_class(tmp_path):
    write_colours(tmp_path, 1, ["car", "train"])
    assert [sample[1:] for sample in read_dataset(tmp_path)] == [("car", ""), ("train", "")]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split\nred/000.png,red,train\nblue/001.png,blue,val\n",
        "\ufeffMy scenes;;\r\n\r\nLabel;PATH;Split\r\nred;red\\000.png;Train\r\n;;\r\nblue;blue/001.png;validation",
        'id\t path \tlabel\tsplit\n1\t"red/000.png"\t red\ttrain\n\n2\t./blue/001.png\tblue\tVAL\n',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(data, text):
    (data / "list.csv").write_bytes(text.encode())
    assert read_dataset(data / "list.csv") == [
        Sample(str(data / "red/000.png"), "red", "train"),
        Sample(str(data / "blue/001.png"), "blue", "val"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,class\n", "no header row"),
        ("path,label\nred/000.png,\n", "line 2: no label"),
        ("path,label\n\nred/9.png,red\n", "line 3: .*9.png does not exist"),
        ("path,label,split\nred/000.png,red,dev\n", "the split is 'dev'"),
        ("path,label\nred/000.png,red\nred/000.png,blue\n", "another label"),
        ("path,label\nred/000.png,red\nred/001.png,Red\n", "letter case"),
        ("path,label\nred/000.png,red, dark\n", "more cells"),
        ("path,label,split\nred/000.png,red,test\nred/001.png,red,\n", "others do not"),
        ("path,label\n~\0,red\n", "does not exist"),
        ("path,label\n", "no labelled images"),
    ],
)
def test_a_bad_csv_is_named_with_the_cause(data, text, cause):
    (data / "list.csv").write_text(text)
    with pytest.raises(CckdError, match=f"(?s)list.csv.*{cause}"):
        read_dataset(data / "list.csv")


@given(st.text("=+-@',;\"a é农\t", min_size=1).map(class_name).filter(bool))
def test_any_label_survives_the_csv_and_is_never_a_formula(tmp_path_factory, label):
    file = tmp_path_factory.mktemp("csv") / "split.csv"
    samples = [Sample(str(Path(__file__)), label, "test")]
    write_dataset(file, samples)
    assert read_dataset(file) == samples
    assert file.read_text().partition(".py,")[2].removeprefix('"')[0] not in "=+-@"


@pytest.mark.parametrize("other", ["dense_forest", "Dense-Forest", "denseforest", "dense forest.", "dense\u200bforest"])
def test_one_class_spelt_two_ways_is_refused_in_a_list_and_in_folders(tmp_path, other):
    folder = write_colours(tmp_path / "data", 1, ["dense forest", other])
    (folder / "list.csv").write_text(f"path,label\ndense forest/000.png,dense forest\n{other}/000.png,{other}")
    for source in (folder, folder / "list.csv"):
        with pytest.raises(CckdError, match=r"(?s)punctuation.*'dense forest'"):
            read_dataset(source)


@pytest.mark.parametrize("names", [["1.1", "11"], ["-1", "1"], ["<10", ">10"], ["A", "A+"], ["cote", "côte"]])
def test_numbers_signs_and_accents_tell_classes_apart(tmp_path, names):
    assert {sample.label for sample in read_dataset(write_colours(tmp_path, 1, names))} == set(names)


@pytest.mark.parametrize(("stored", "listed"), [("\xe8", "e\u0300"), ("e\u0300", "\xe8"), ("a\\b", "a\\b")])
def test_a_list_finds_its_files_and_classes_however_accents_and_spaces_were_saved(tmp_path, stored, listed):
    write_colours(tmp_path, 2, [stored])
    (tmp_path / "list.csv").write_text(f"path,label\n{listed}/000.png,a\xa0b\n{listed}/001.png,a  b")
    assert read_dataset(tmp_path / "list.csv") == [Sample(str(tmp_path / stored / f"00{n}.png"), "a b") for n in (0, 1)]


@given(st.text('pathlbe,;"\n\r\0 ~/.\\', max_size=40))
def test_rows_of_nonsense_are_an_error_that_names_the_list(tmp_path_factory, rows):
    file = tmp_path_factory.mktemp("csv") / "list.csv"
    file.write_text(f"path,label\n{rows}")
    with pytest.raises(CckdError, match=r"list\.csv"):
        read_dataset(file)


def test_too_many_classes_are_refused(data, monkeypatch):
    monkeypatch.setattr("cckd.runtime.dataset.MAX_CLASSES", 2)
    with pytest.raises(CckdError, match="3 classes, over the limit of 2"):
        read_dataset(data)


def test_deep_nesting_is_refused(data):
    data.joinpath("red", *"x" * 40).mkdir(parents=True)
    with pytest.raises(CckdError, match="nested more than 32"):
        read_dataset(data)
