"""Everything that defines an agent, validated before anything is allocated."""

from dataclasses import asdict, dataclass, replace

from ..envs import EnvFactory, EnvSpec
from ..errors import require
from ..networks import Encoder
from ..policies import PolicyFunction
from ..risk import Mean, Risk
from ..sketches import Sketch
from ..specs import ObservationSpec
from .algorithms import check_algorithm, check_dataset_settings, check_memory, require_risk_gradient
from .components import COMPONENTS, serialize
from .dataset import DatasetReference
from .defaults import Config
from .schema import HistoryMemory, Settings


@dataclass(frozen=True)
class AgentConfig:
    env: EnvFactory
    head: Sketch
    risk: Risk
    encoder: Encoder
    policy: PolicyFunction | None
    spec: EnvSpec
    settings: Settings
    preset: str
    dataset: DatasetReference | None = None

    def __post_init__(self) -> None:
        head, risk, is_neutral = self.head, self.risk, self.risk == Mean()
        require(isinstance(head, Sketch), f"head must be a sketch, such as Quantiles(), not {head!r}.")
        require(isinstance(risk, Risk), f"risk must be a risk measure, such as CVaR(0.1), not {risk!r}.")
        require(callable(self.encoder), "encoder must be an nn.Module, or build one from an input shape.")
        require(
            is_neutral or head.size > 1,
            f"{risk} needs a distribution, and this head predicts a scalar: choose another head.",
        )
        require(
            is_neutral or not self.settings.target.munchausen,
            f"Munchausen values are not returns, so {risk} does not apply to them: "
            "use risk=mean or target.munchausen=false.",
        )
        require(
            is_neutral or not self.policy, "`policy` fixes the actions, so `risk` has no effect: omit one."
        )
        require(
            self.spec.observation.is_image or not self.settings.network.shift,
            "network.shift augments images, and these observations are not images.",
        )
        require(
            self.spec.player_count == 1 or not (self.policy or self.dataset),
            "A turn-based game is learned by self-play, without `policy` or `dataset`. "
            "To play beside a given policy, use agent.evaluate(opponent=...).",
        )
        check_algorithm(self.settings, self.spec)
        check_memory(self.settings, bool(self.dataset))
        check_dataset_settings(self.settings, self.env, bool(self.dataset), bool(self.policy))
        if self.settings.algorithm == "actor_critic" and not self.policy:
            require_risk_gradient(head, risk)

    @property
    def predicts_returns(self) -> bool:
        return self.head.size > 1 and not (
            self.settings.target.munchausen or self.settings.offline.conservatism
        )

    @property
    def stream_count(self) -> int:
        """One for each environment and player."""
        return self.settings.num_envs * self.spec.player_count

    @property
    def components(self) -> list[ObservationSpec]:
        """Those of `spec` as the networks read them, with any history as a longer stack of frames."""
        if not isinstance(memory := self.settings.memory, HistoryMemory):
            return list(self.spec.components)
        return [
            replace(
                spec,
                stack_size=spec.stack_size + memory.length - 1,
                padding=spec.padding if spec.stack_size > 1 else "reset",
            )
            for spec in self.spec.components
        ]

    @property
    def is_offline(self) -> bool:
        """Whether training takes no environment steps."""
        return self.dataset is not None and self.settings.offline.fraction == 1

    def to_dict(self) -> Config:
        components = {name: serialize(getattr(self, name)) for name in COMPONENTS}
        components["dataset"] = serialize(self.dataset and self.dataset.to_dict())
        return components | {"preset": self.preset} | self.settings.model_dump()

    def to_checkpoint(self) -> Config:
        return {"config": self.to_dict(), "env_spec": serialize(asdict(self.spec))}
