"""`make benchmark` must work at the first try on a GPU, so its use of the trainer's internals is tested."""

from tests.support import ROOT


def test_phase_benchmark_reaches_every_captured_function(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import phases
    import speed

    result = phases.measure_phases(speed.Workload("cartpole", "none", None), seconds=0.01)
    assert set(result["captured_graphs"]) == {"update", "act", "publish_replay", "publish_weights"}
    assert result["host_ms"].keys() >= {"launch_updates", "launch_acting", "step_wait"}
