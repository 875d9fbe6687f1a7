import shutil

import numpy as np
import pytest
from PIL import Image

from cckd.distill.scenes import Scenes
from cckd.runtime import CckdError
from cckd.runtime.dataset import read_dataset
from cckd.runtime.preprocess import Preprocess, load_image


def prepare(data):
    return Scenes(read_dataset(data), [Preprocess.rgb(32)], data, 0.6, 0.25, seed=0)


def test_the_cache_holds_what_the_runtime_loads(scenes):
    for size in (32, 48):
        expected = [load_image(scenes.samples[index].path, Preprocess.rgb(size)) for index in (7, 0, 59)]
        assert np.array_equal(scenes.read([7, 0, 59], size), expected)


def test_renamed_and_converted_files_give_the_same_split(tmp_path, colours, scenes):
    data = shutil.copytree(colours, tmp_path / "data")
    for path in sorted(data.rglob("*.png"))[::2]:
        Image.open(path).save(path.with_name(f"z{path.stem}.BMP"))
        path.unlink()
    with prepare(data) as other:
        assert other.key == scenes.key


def test_the_same_pixels_in_another_format_are_a_twin(tmp_path, colours):
    data = shutil.copytree(colours, tmp_path / "data")
    Image.open(data / "red/000.png").resize((128, 128)).save(data / "red/a.jpg")
    Image.open(data / "red/a.jpg").save(data / "red/b.png")
    with prepare(data) as scenes:
        assert scenes.twins == 1
        assert len({sample.split for sample in scenes.samples[-2:]}) == 1


def test_all_damaged_files_are_listed_at_once(tmp_path, colours):
    data = shutil.copytree(colours, tmp_path / "data")
    (data / "blue/001.png").write_bytes((data / "blue/001.png").read_bytes()[:2000])
    (data / "red/empty.png").touch()
    with pytest.raises(CckdError, match=r"(?s)2 image.*001\.png: .*truncated.*empty\.png: the file is empty"):
        prepare(data)


def test_every_suffix_is_found_and_a_turned_photograph_is_cached_upright(tmp_path, colours):
    data, upright, exif = shutil.copytree(colours, tmp_path / "data"), np.zeros((64, 128, 3), np.uint8), Image.Exif()
    upright[:32, :64], exif[0x0112] = 255, 6
    names = [data / "red" / name for name in ("a.JPG", "b.jpeg", "c.TIFF", "d.webp")]
    for path in names:
        Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    with prepare(data) as scenes:
        paths = [sample.path for sample in scenes.samples]
        cached = scenes.read([paths.index(str(path)) for path in names], 32)
    assert ((cached[:, 8::16, 8::16, 0] > 128) == [[True, False], [False, False]]).all()
