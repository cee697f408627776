import runpy

import pytest

import distrl_torch as drl
from tests.support import ROOT

CHECKS = {
    "bernoulli": lambda scope: abs(scope["returns"].variance() - 1 / 3) < 1e-4,
    "solitaire": lambda scope: abs(scope["returns"].mean() - 12) < 1e-3,
    "cliff": lambda scope: scope["cvars"]["safe"] > scope["cvars"]["quick"] + 0.3,
    "median": lambda scope: scope["medians"] == pytest.approx([1, 0.75], abs=0.01),
    "diffusion": lambda scope: scope["stds"][0] > scope["stds"][1] > scope["stds"][2] > 0,
    "n_chain": lambda scope: scope["errors"]["naive"] > 10 * scope["errors"]["imputed"],
    "dopamine": lambda scope: drl.wasserstein(scope["decoded"], drl.Atoms.of(scope["rewards"])) < 0.3,
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example_results_and_figure(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CHECKS[name](runpy.run_path(ROOT / f"examples/{name}.py"))
    assert (tmp_path / f"{name}.png").exists()
