import os
import subprocess
import sys
import zipfile

from tests.support import ROOT, SMALL_OVERRIDES


def test_installed_wheel_trains_on_atari_outside_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    site, empty = tmp_path / "site", tmp_path / "empty"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--target", site, wheel],
        check=True,
    )
    assert "distrl_torch/conf/preset/shared/zoo.yaml" in zipfile.ZipFile(wheel).namelist()
    empty.mkdir()

    def run_command(*args):
        options = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True, "text": True}
        return subprocess.run(args, stdout=subprocess.PIPE, **options).stdout

    assert str(site) in run_command(
        sys.executable, "-c", "from distrl_torch.config.defaults import CONF_DIRECTORY; print(CONF_DIRECTORY)"
    )
    run_command(
        site / "bin/distrl",
        "train",
        "env=atari",
        "preset=c51",
        "steps=80",
        "eval.episodes=0",
        *SMALL_OVERRIDES,
    )
    assert "no score" in run_command(site / "bin/distrl", "report", "runs")
