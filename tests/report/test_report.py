"""Reports of synthetic run directories, which are edited copies of one short run."""

import csv
import json
import shutil

import numpy as np
import pytest
import scipy.stats
import yaml

import distrl_torch as drl
from distrl_torch.report import build_report
from distrl_torch.report.curves import smooth_returns
from tests.support import SMALL_SETTINGS, assert_close, call_distrl

CVAR = {"_target_": "distrl_torch.CVaR", "alpha": 0.1}
RISKY_RETURNS, SAFE_RETURNS = [-10.0] * 10 + [10.0] * 90, [1.0] * 100
"""Means of 8 and 1, and CVaR(0.1) of -10 and 1."""


@pytest.fixture(scope="module")
def base_run(tmp_path_factory):
    return drl.train("CartPole-v1", run_dir=tmp_path_factory.mktemp("base_run"), steps=400, **SMALL_SETTINGS)


@pytest.fixture
def write_run(base_run, tmp_path):
    def write(name, returns, game=None, rows=None, env=None, **overrides):
        """Write a run whose final evaluation has `returns`. `env` and `overrides` update its config."""
        (directory := tmp_path / name).mkdir()
        config = yaml.safe_load((base_run / "config.yaml").read_text())
        summary, evaluation = (json.loads((base_run / f).read_text()) for f in ("summary.json", "eval.json"))
        if game:
            config["env"] = {"_target_": "distrl_torch.Atari", "game": game, "protocol": "sticky"}
        config["env"] |= env or {}
        summary |= {"env": game, "protocol": config["env"]["protocol"]} if game else {}
        summary["eval_return_mean"] = evaluation["score"]["mean"]["value"] = np.mean(returns)
        evaluation |= {"episodes": len(returns), "scores": returns, "realised": returns}
        (directory / "config.yaml").write_text(yaml.safe_dump(config | overrides))
        (directory / "summary.json").write_text(json.dumps(summary))
        (directory / "eval.json").write_text(json.dumps(evaluation))
        (directory / "metrics.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in rows or make_rows())
        )
        return directory

    return write


def make_rows(step_interval=100):
    steps = range(step_interval, 5 * step_interval, step_interval)
    return [
        {"step": s, "frames": 4 * s, "episodes": s, "train_return": 1, "eval_return_mean": 2} for s in steps
    ]


def get_tables(section):
    return {table.title: table.to_text() for table in section.tables}


def get_legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def get_lines(figure):
    return [line.get_xydata().tolist() for line in figure.axes[0].lines]


def test_report_groups_runs_by_protocol_and_varied_settings(write_run, tmp_path):
    for seed in (0, 1):
        write_run(f"a{seed}", [14.6], "pong", seed=seed, n_step=3)
        write_run(f"b{seed}", [-20.7], "pong", seed=seed, n_step=10)
    write_run("c", [5], "pong", env={"protocol": "noop"})
    write_run("longer", [0], steps=800)
    (write_run("failed", [0]) / "error.txt").write_text("EnvError: At step 8\nmore")
    (write_run("truncated", [0]) / "config.yaml").write_text("{")
    noop, sticky, excluded = map(get_tables, build_report(tmp_path, 0.1))
    assert noop["scores"] == [["pong", "Quantiles", "1", "5"]]
    assert sticky["human-normalised scores"] == [
        ["n_step=3", "1", "1", "1", "1"],
        ["n_step=10", "1", "0", "0", "0"],
    ]
    assert sticky["probability of improvement"] == [["n_step=10", "n_step=3", "0", "score"]]
    assert [row[:2] for row in excluded["unfinished and failed"]] == [
        ["failed", "failed"],
        ["longer", "unfinished"],
        ["truncated", "unreadable"],
    ]


def test_env_options_split_sections_and_missing_defaults_do_not(write_run, tmp_path):
    write_run("current", [1])
    path = write_run("older", [1], seed=1) / "config.yaml"
    config = yaml.safe_load(path.read_text())
    del config["head"]["huber"], config["target"]["blend"], config["env"]["kwargs"]
    path.write_text(yaml.safe_dump(config))
    write_run("kwargs", [2], env={"kwargs": {"force": 2}})
    write_run("mode", [3], "pong", make_rows(500_000), env={"mode": 1})
    sections = build_report(tmp_path, 0.1)
    assert {section.title: get_tables(section)["scores"][0][2:] for section in sections} == {
        "Atari, sticky protocol, mode=1": ["1", "3"],
        "CartPole-v1": ["2", "1"],
        "CartPole-v1, force=2": ["1", "2"],
    }
    assert get_legend(sections[0].figures["learning curves"]) == ["Quantiles"]


def test_copies_count_once_with_their_largest_evaluation(write_run, tmp_path):
    write_run("a", [0])
    original = write_run("b", [0], seed=1)
    for index in range(2):
        shutil.copytree(original, tmp_path / f"copy{index}")
    shutil.copy(original / "summary.json", write_run("reevaluated", [4] * 50, seed=1))
    section, excluded = map(get_tables, build_report(tmp_path, 0.1))
    assert section["scores"] == [["CartPole-v1", "Quantiles", "2", "2.0 [0.0, 4.0]"]]
    assert [row[:2] for row in excluded["unfinished and failed"]] == [
        [name, "duplicate"] for name in ("b", "copy0", "copy1")
    ]


def test_improvement_needs_two_seeds_and_uses_the_objective(write_run, tmp_path):
    def add_seed(seed):
        write_run(f"mean{seed}", RISKY_RETURNS, seed=seed)
        write_run(f"cvar{seed}", SAFE_RETURNS, seed=seed, risk=CVAR)
        return build_report(tmp_path, 0.1)[0]

    section = add_seed(0)
    assert "probability of improvement" not in get_tables(section) | section.figures
    assert get_tables(add_seed(1))["probability of improvement"] == [["CVaR(0.1)", "Mean", "1", "CVaR(0.1)"]]


@pytest.mark.parametrize(("episodes", "level", "required"), [(20, 0.1, 100), (199, 0.05, 200)])
def test_cvar_is_omitted_with_too_few_episodes(write_run, tmp_path, episodes, level, required):
    write_run("a", [1.0] * episodes)
    (section,) = build_report(tmp_path, level)
    assert get_tables(section)["discounted returns"] == [["CartPole-v1", "Quantiles", "1", "-"]]
    assert section.tables[-1].to_csv().endswith(",,,\r\n")
    assert "mean against CVaR" not in section.figures
    assert f"--episodes {required}" in section.notes[-1]


def test_cvar_interval_of_one_seed_is_drawn(write_run, tmp_path):
    def compute_cvar(samples, axis=-1):
        return np.sort(samples, axis)[..., :40].mean(axis)

    returns = np.random.default_rng(0).normal(size=400)
    write_run("a", returns.tolist())
    expected = scipy.stats.bootstrap([returns], compute_cvar, method="percentile", n_resamples=2000, rng=0)
    horizontal, _, point, _ = get_lines(build_report(tmp_path, 0.1)[0].figures["mean against CVaR"])
    assert_close(point, [[compute_cvar(returns), returns.mean()]])
    assert_close([x for x, _ in horizontal], expected.confidence_interval, atol=0.04)


def test_risk_figures_show_every_agent_and_the_baseline(write_run, tmp_path):
    write_run("mean", RISKY_RETURNS)
    write_run("cvar", SAFE_RETURNS, risk=CVAR | {"_target_": "distrl_torch.StaticCVaR"})
    write_run("rule", [0.5] * 100, policy={"_import_": "not_imported.rule"})
    (section,) = build_report(tmp_path, 0.1)
    for title in ("evaluation curves", "mean against CVaR", "return distributions", "return tails"):
        assert get_legend(section.figures[title]) == ["rule", "Mean", "StaticCVaR(0.1)"]
    assert [[0, 0.5], [400, 0.5]] in get_lines(section.figures["evaluation curves"])
    assert_close(get_lines(section.figures["mean against CVaR"])[-1], [[-10, 8], [1, 1]])
    points, cdf = np.transpose(get_lines(section.figures["return tails"])[1])
    assert_close(cdf, 0.1 * (points >= -10) + 0.9 * (points >= 10))
    probs = section.figures["return distributions"].axes[0].patches[1].get_data().values
    assert_close(probs[probs > 0], [0.1, 0.9])


def test_agents_with_different_settings_have_different_names(write_run, tmp_path):
    head = {"_target_": "distrl_torch.Expectiles"}
    write_run("a", [0])
    write_run("b", [0], head=head, risk=CVAR)
    write_run("c", [0], label="Quantiles Mean", n_step=1)
    write_run("d", [0], label="ours", risk=CVAR)
    write_run("e", [0], label="ours", risk={"_target_": "not_imported.Custom", "low": 1, "high": 2})
    assert [row[1] for row in get_tables(build_report(tmp_path, 0.1)[0])["scores"]] == [
        "Quantiles Mean",
        "Quantiles Mean #2",
        "Expectiles CVaR(0.1)",
        "ours CVaR(0.1)",
        "ours Custom(high=2, low=1)",
    ]


@pytest.mark.parametrize(("first_return", "scale"), [(-10, "linear"), (-100, "symlog")])
def test_large_early_losses_get_a_logarithmic_axis(write_run, tmp_path, first_return, scale):
    first_row, *rows = make_rows()
    write_run("a", [2], rows=[first_row | {"eval_return_mean": first_return}, *rows])
    assert build_report(tmp_path, 0.1)[0].figures["evaluation curves"].axes[0].get_yscale() == scale


def test_smoothing_weights_rows_by_their_episodes():
    rows = [{"step": 10, "episodes": 1, "train_return": 8}, {"step": 20, "episodes": 4, "train_return": 0}]
    assert_close(smooth_returns(rows, "step", np.array([0, 10, 20]), window=20), [8, 8 / 4, 0])


@pytest.mark.parametrize(
    ("protocol", "source", "training_return", "evaluation_return"),
    [("sticky", "Dopamine", -19.76, -20.6), ("noop", "DQN Zoo", -20.31, -20.46)],
)
def test_published_curves_match_the_protocol(
    write_run, tmp_path, protocol, source, training_return, evaluation_return
):
    """Pong's first published points: QR-DQN's in training, and BTR's or Rainbow's in evaluation."""
    write_run("a", [0], "pong", make_rows(125_000), env={"protocol": protocol}, preset="qr_dqn")
    (section,) = build_report(tmp_path, 0.1)
    _, *names = get_legend(section.figures["learning curves"])
    assert {name.startswith(source) and "C51" not in name for name in names} == {True}
    assert source in section.captions["learning curves"]
    lines = get_lines(section.figures["learning curves"])
    assert [500_000, training_return] in [line[0] for line in lines]
    assert {line[-1][0] for line in lines} == {2_000_000}
    assert [1_000_000, evaluation_return] in [
        line[0] for line in get_lines(section.figures["evaluation curves"])
    ]


def test_labels_are_escaped_in_every_format(write_run, tmp_path):
    for index, label in enumerate(["<b>=1+1", "=1+1", "$x^$ [/red] 50%"] * 2):
        write_run(str(index), [-1.5] * 100, label=label, seed=index)
    output = call_distrl("report", tmp_path)
    directory = tmp_path / "report"
    page = (directory / "index.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;=1+1" in page
    assert "http" not in page
    rows = list(csv.DictReader((directory / "1-scores.csv").read_text().splitlines()))
    assert [(row["agent"], row["score"]) for row in rows[1:]] == [("<b>=1+1", "-1.5"), ("'=1+1", "-1.5")]
    assert r"\textless{}b\textgreater{}=1+1" in (directory / "1-scores.tex").read_text()
    assert r"\$x\textasciicircum{}\$ {[}/red{]} 50\%" in (directory / "1-scores.tex").read_text()
    assert "[/red]" in output
    assert {path.stem for path in directory.glob("*.pdf")} == {
        "1-learning-curves",
        "1-evaluation-curves",
        "1-probability-of-improvement",
        "1-mean-against-cvar",
        "1-return-distributions",
        "1-return-tails",
        "1-calibration",
    }


def test_empty_directory_raises_usage_error(tmp_path):
    with pytest.raises(drl.UsageError, match="no runs"):
        build_report(tmp_path, 0.1)
