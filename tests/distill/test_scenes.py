import shutil

import numpy as np
import pytest
from PIL import Image

from cckd.distill.scenes import Scenes
from cckd.distill.settings import Augment
from cckd.distill.views import render_views, turn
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


def test_eight_views_are_the_eight_orientations(scenes):
    views = [render_views(scenes, np.array([3]), view, Augment(turns=True), [48])[0] for view in range(8)]
    assert {view.tobytes() for view in views} == {turn(scenes.read([3], 48), way).tobytes() for way in range(8)}
    assert len({view.tobytes() for view in views}) == 8


def test_a_shifted_view_keeps_its_pixels_unblended(scenes):
    colours = set(map(bytes, scenes.read([3], 48).reshape(-1, 3)))
    views = [render_views(scenes, np.array([3]), view, Augment(shift=0.25), [48])[0] for view in range(9)]
    assert len({view.tobytes() for view in views}) == 9
    assert all(set(map(bytes, view.reshape(-1, 3))) <= colours for view in views)


def test_a_view_is_the_same_in_any_batch_and_shows_the_same_ground_at_each_size(scenes):
    augment = Augment(shift=0.1, crop_area=0.3, turns=True, blur_radius=1.5)
    small, large = render_views(scenes, np.array([5, 9]), 2, augment, [32, 48])
    assert np.array_equal(small[1], render_views(scenes, np.array([9]), 2, augment, [32])[0][0])
    assert not np.array_equal(small[1], render_views(scenes, np.array([9]), 3, augment, [32])[0][0])
    # A shift is rounded to each size's own pixels, so compare the two more coarsely than that.
    coarse = [np.asarray(Image.fromarray(each[1]).resize((8, 8)))[..., 0].ravel() for each in (small, large)]
    assert np.corrcoef(*coarse)[0, 1] > 0.9
