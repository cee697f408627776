"""Run each page's code blocks in order, with fewer steps.

A block with a file's name after its language is saved under it. `console` blocks need what CI lacks.
"""

import re
import shlex

import pytest

import distrl_torch as drl
from distrl_torch.config.schema import STABLE_BASELINES3_NAMES
from tests.support import ROOT, SMALL_OVERRIDES, SMALL_SETTINGS, call_distrl

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|yaml|sh)(?: (\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)
SHORT_RUN = [*SMALL_OVERRIDES, "steps=80", "eval.episodes=2", "eval.max_steps=50", "num_envs=2"]


def run_shell_block(code):
    """Run each `distrl` command in this process, as joblib does with one job."""
    for line in code.replace("\\\n", " ").splitlines():
        if args := shlex.split(line, comments=True):
            assert args[0] == "distrl", f"Only distrl commands can run in an sh block: {line}"
            launcher = ["hydra.launcher.n_jobs=1"] if "hydra/launcher=joblib" in args else []
            call_distrl(*args[1:], *(SHORT_RUN + launcher if args[1] == "train" else []))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_code_blocks_run(page, working_directory, monkeypatch):
    learn, train = drl.Agent.learn, drl.train
    short_run = SMALL_SETTINGS | {"steps": 160, "eval.every": 80, "eval.episodes": 2}
    monkeypatch.setattr(
        drl.Agent,
        "learn",
        lambda agent, steps, **options: learn(
            agent, min(steps, 120 if agent.config.is_offline else 1200), **options
        ),
    )
    monkeypatch.setattr(drl, "train", lambda *args, **settings: train(*args, **settings | short_run))
    for language, name, code in BLOCK.findall(page.read_text()):
        if name:
            (working_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (working_directory / name).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            run_shell_block(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_stable_baselines3_page_matches_the_suggestions():
    table = (ROOT / "docs/stable-baselines3.md").read_text().partition("## Settings")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \| `(.*?)` \|", table, re.MULTILINE)
    assert {
        name.strip("`"): ours for names, ours in rows for name in names.split(", ")
    } == STABLE_BASELINES3_NAMES
