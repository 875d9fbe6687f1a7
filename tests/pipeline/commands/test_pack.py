from click.testing import CliRunner

from cckd.pipeline.commands.pack import command
from tests.fixtures import write_bundle


def test_pack_writes_the_archive_and_prints_what_to_type_on_the_board(tmp_path):
    out = tmp_path / "pi.tar.gz"
    arguments = [str(write_bundle(tmp_path / "bundle")), "--profile", "raspberry-pi-4", "--out", str(out)]
    result = CliRunner().invoke(command, arguments)
    assert (result.exit_code, out.is_file()) == (0, True)
    assert result.stdout.endswith("tar xf pi.tar.gz && cd pi && python3 run.py\n")
