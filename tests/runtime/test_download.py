import hashlib
import io
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from cckd.pipeline.config import resolve_config
from cckd.runtime import CckdError, download
from cckd.runtime.cli import main
from cckd.runtime.dataset import read_dataset
from cckd.runtime.named_data import NAMED_SETS
from tests.fixtures import COLOURS, colour_pixels, write_bundle, write_colours

LAYOUTS = {
    "ucm": "UCMerced_LandUse/Images/{}/{}.tif",
    "eurosat": "EuroSAT_RGB/{}/{}.jpg",
    "rsscn7": "RSSCN7-master/{}/{}.jpg",
    "aid": "AID/{}/{}.jpg",
    "rsc11": "RS_C11_Database/{}/{}.tif",
}
LABELS = sorted(COLOURS * 2)


def archive(name, per_class=2, extra=()):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(LAYOUTS[name].partition("/")[0] + "/readme.txt", "about")
        for channel, label in enumerate(COLOURS):
            for seed in range(per_class):
                image = io.BytesIO()
                Image.fromarray(colour_pixels(channel, seed)).save(image, "TIFF" if "tif" in LAYOUTS[name] else "JPEG")
                file.writestr(LAYOUTS[name].format(label, seed), image.getvalue())
        for member in extra:
            file.writestr(*member)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests += 1
        self.send_response(site.status)
        if site.states_length:
            self.send_header("Content-Length", str(len(site.content)))
        self.end_headers()
        self.wfile.write(site.content[: len(site.content) // 2] if site.cut else site.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A server on loopback, which stands for every data set's address. Each set shrinks to 3 x 2 images."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CCKD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    real = dict(NAMED_SETS)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:

        def offer(name, content):
            server.content = content
            named = real[name]._replace(classes=3, images=6, md5=real[name].md5 and hashlib.md5(content).hexdigest())
            url = named.url if named.by_hand else f"http://127.0.0.1:{server.server_port}/{name}.zip"
            monkeypatch.setitem(NAMED_SETS, name, named._replace(url=url))

        for name in real:
            offer(name, b"")
        server.offer, server.requests, server.status, server.cut, server.states_length = offer, 0, 200, False, True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def labels(data):
    return [sample.label for sample in read_dataset(data)]


def kept():
    return sorted(path.name for path in Path("cache/datasets").iterdir() if path.suffix != ".lock")


@pytest.mark.parametrize("name", ["ucm", "eurosat", "rsscn7"])
def test_a_set_is_downloaded_once_however_many_ask(site, name):
    site.offer(name, archive(name))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(labels, [name] * 3)) == [LABELS] * 3
    assert labels(name.upper()) == LABELS
    assert (site.requests, kept()) == (1, [name])


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("ucm", {"cut": True}, r"(?s)Cannot download http.*IncompleteRead.*Save its ZIP archive as .*ucm\.zip"),
        ("ucm", {"cut": True, "states_length": False}, r"ucm\.zip is damaged or was changed: its MD5 is"),
        ("ucm", {"content": archive("ucm", extra=[("new.txt", "")])}, "its MD5 is"),
        ("ucm", {"status": 404}, "Cannot download .*404"),
        ("rsscn7", {"cut": True, "states_length": False}, "Cannot unpack http.*not a zip file"),
        ("rsscn7", {"content": archive("rsscn7", per_class=1)}, "holds 3 images in 3 classes, and rsscn7 has 6 in 3"),
    ],
)
def test_a_bad_download_leaves_nothing_and_the_next_try_works(site, name, fault, cause):
    site.offer(name, archive(name))
    with pytest.MonkeyPatch.context() as patch:
        for setting, value in fault.items():
            patch.setattr(site, setting, value)
        with pytest.raises(CckdError, match=cause):
            read_dataset(name)
    assert kept() == []
    assert labels(name) == LABELS


def test_what_a_killed_command_left_is_not_trusted(site):
    site.offer("rsscn7", archive("rsscn7"))
    write_colours(Path("cache/datasets/.rsscn7.partial/unpacked"))
    Path("cache/datasets/.rsscn7.partial/rsscn7.zip").write_bytes(b"PK")
    assert (labels("rsscn7"), kept()) == (LABELS, ["rsscn7"])


def test_members_stay_in_the_folder_and_are_never_links(site, tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    members = [("../../../up.txt", ""), (str(tmp_path / "absolute.txt"), ""), (link, str(tmp_path))]
    site.offer("rsscn7", archive("rsscn7", extra=members))
    assert labels("rsscn7") == LABELS
    assert all(NAMED_SETS["rsscn7"].folder in path.parents for path in tmp_path.rglob("*.txt"))
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MEMBERS"])
def test_an_archive_over_the_limits_is_not_unpacked(site, monkeypatch, limit):
    site.offer("rsscn7", archive("rsscn7"))
    monkeypatch.setattr(download, limit, 5)
    with pytest.raises(CckdError, match="over the limit"):
        read_dataset("rsscn7")


@pytest.mark.parametrize(("name", "page"), [("aid", "captain-whu.github.io/AID"), ("rsc11", "researchgate.net")])
def test_a_set_without_a_download_says_where_to_get_it_and_reads_that_archive(name, page):
    with pytest.raises(CckdError, match=rf"(?s){page}.*cache/datasets/{name}\.zip"):
        read_dataset(name)
    Path("cache/datasets").mkdir(parents=True)
    NAMED_SETS[name].archive.write_bytes(archive(name))
    assert (labels(name), kept()) == (LABELS, [name, f"{name}.zip"])


def test_the_users_own_archive_is_verified_and_never_replaced(site):
    site.offer("ucm", archive("ucm"))
    Path("cache/datasets").mkdir(parents=True)
    NAMED_SETS["ucm"].archive.write_bytes(b"half")
    with pytest.raises(CckdError, match=r"datasets/ucm\.zip is damaged"):
        read_dataset("ucm")
    assert (site.requests, NAMED_SETS["ucm"].archive.read_bytes()) == (0, b"half")


def test_a_copy_that_lost_an_image_is_refused_by_name_and_read_by_path():
    folder = write_colours(NAMED_SETS["aid"].folder / "AID", per_class=2)
    assert labels("aid") == LABELS
    (folder / "red" / "000.png").unlink()
    with pytest.raises(CckdError, match="holds 5 images"):
        read_dataset("aid")
    assert len(read_dataset(folder)) == 5


def test_an_existing_folder_wins_and_a_path_is_never_a_name(site, tmp_path):
    for path in ("./ucm", Path("ucm")):
        with pytest.raises(CckdError, match=r"does not exist.*ucm, eurosat"):
            read_dataset(path)
    assert resolve_config("ucm", {}).data == str(tmp_path / "cache/datasets/ucm")
    write_colours(tmp_path / "ucm", 1, "ab")
    assert (labels("ucm"), site.requests) == (["a", "b"], 0)
    assert resolve_config("ucm", {}).data == str(tmp_path / "ucm")


def test_a_board_command_takes_a_name(site, tmp_path):
    site.offer("ucm", archive("ucm"))
    bundle = write_bundle(tmp_path / "bundle")
    result = CliRunner().invoke(main, ["check", str(bundle), "--data", "ucm", "--min-accuracy", "100"])
    assert (result.exit_code, site.requests) == (0, 1), result.output
