"""Risk-sensitive control tasks. Importing `distrl_torch` registers them with Gymnasium."""

import gymnasium


def register_tasks() -> None:
    for name, max_episode_steps in (("Cliff", 200), ("Inventory", None), ("Betting", None), ("Coin", None)):
        gymnasium.register(
            f"distrl/{name}-v0",
            f"{__name__}.finite:make",
            max_episode_steps=max_episode_steps,
            kwargs={"task": name.lower()},
        )
    for name in ("AmericanPut", "Trading", "TradingContinuous"):
        gymnasium.register(f"distrl/{name}-v0", f"{__name__}.markets:{name}")
    gymnasium.register("distrl/CartPole-v0", f"{__name__}.cartpole:CartPole", max_episode_steps=500)
    gymnasium.register("distrl/Cue-v0", f"{__name__}.cue:Cue")
    for name in ("Newsvendor", "Portfolio"):
        gymnasium.register(f"distrl/{name}-v0", f"{__name__}.single_step:{name}")
    for name in ("Hedging", "HedgingContinuous"):
        gymnasium.register(f"distrl/{name}-v0", f"{__name__}.hedging:{name}")
    gymnasium.register(
        "distrl/WindyLunarLander-v0",
        "gymnasium.envs.box2d.lunar_lander:LunarLander",
        max_episode_steps=1000,
        kwargs={"enable_wind": True, "wind_power": 15.0, "turbulence_power": 1.5},
    )
