"""The time of a vector step by phase, on the host and on the device. `gpu.py` runs it."""

import contextlib
import time
from unittest import mock

from speed import calibrate_count, get_timer, measure_rate, prepare_workload


def measure_host_phases(timer, seconds):
    """Mean wall-clock milliseconds per vector step of the real training loop."""
    agent = timer.agent
    trainer, collector, state = agent.trainer, agent.trainer.collector, agent.state
    methods = [
        ("wait_for_actions", collector, "wait_for_actions"),
        ("step_async", collector.env, "step_async"),
        ("publish_replay", trainer, "publish_replay"),
        ("publish_weights", trainer, "publish_weights"),
        ("launch_updates", trainer.updates, "update"),
        ("step_wait", collector.env, "step_wait"),
        ("launch_acting", collector, "device_step"),
        *(("observers", each, "observe") for each in (state.episodes, state.return_range)),
    ]
    totals = {phase: 0.0 for phase, _, _ in methods}

    def add_timing(phase, method):
        def call_timed(*arguments):
            start_time = time.perf_counter()
            result = method(*arguments)
            totals[phase] += time.perf_counter() - start_time
            return result

        return call_timed

    steps_per_call = calibrate_count(timer.train, timer.num_envs, seconds)
    start_step = agent.steps
    with contextlib.ExitStack() as stack:
        for phase, owner, name in methods:
            stack.enter_context(mock.patch.object(owner, name, add_timing(phase, getattr(owner, name))))
        step_ms = 1e3 * timer.num_envs / measure_rate(timer.train, steps_per_call, seconds)
    vector_steps = (agent.steps - start_step) / timer.num_envs
    phases = {phase: 1e3 * total / vector_steps for phase, total in totals.items()}
    return phases | {"other": step_ms - sum(phases.values()), "total": step_ms}


def measure_call_ms(function, seconds):
    def repeat_calls(count):
        for _ in range(count):
            function()

    return 1e3 / measure_rate(repeat_calls, calibrate_count(repeat_calls, 1, seconds), seconds)


def measure_device_phases(agent, seconds):
    """Milliseconds of each graph replayed alone. It overwrites the replay, so `agent` cannot train again."""
    trainer, schedule = agent.trainer, agent.trainer.schedule
    for critic in (agent.state.critic, agent.state.target_critic):
        critic.train()
    with agent.state.rng.activate():
        update_ms = measure_call_ms(trainer.updates.update, seconds)
        with trainer.collector.stream.activate():
            acting_ms = measure_call_ms(trainer.collector.device_step, seconds)
    calls_per_step = schedule.num_envs / (schedule.update_every * schedule.updates_per_call)
    return {
        "update_graph": update_ms,
        "updates_per_step": update_ms * calls_per_step,
        "acting_graph": acting_ms,
    }


def measure_phases(workload, seconds):
    settings, timer = prepare_workload(workload), get_timer(workload)
    host_ms = measure_host_phases(timer, seconds)
    return settings | {"host_ms": host_ms, "device_ms": measure_device_phases(timer.agent, seconds)}
