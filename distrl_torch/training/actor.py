"""A policy with the memory state of its running episodes."""

from torch import Tensor

from ..memory import Context, Memory
from ..memory.context import select_rows
from ..policies import Policy
from ..specs import Observation


class Actor:
    """Acts in `count` episodes at once. `explore` randomizes the initial memory states, for training."""

    def __init__(
        self,
        policy: Policy,
        memory: Memory,
        count: int,
        explore: bool = False,
        context: Context | None = None,
    ) -> None:
        self.policy, self.memory, self.count, self.explore = policy, memory, count, explore
        self.context = context or Context()
        self.context_state = self.context.create_state(count)
        self.memory_state = memory.create_state(count, explore) | self.context_state
        """All that is merged into each observation."""

    def update_memory(
        self, observation: Observation, reward: Tensor, terminated: Tensor, done: Tensor
    ) -> None:
        """Advance to `observation`, in place, so that a graph can replay it."""
        updated = {}
        if self.memory.state_names:
            advanced, resets = self.memory.advance_state(self.memory_state, reward), terminated | done
            for name, initial in self.memory.create_state(self.count, self.explore).items():
                updated[name] = initial.where(resets, advanced[name])
        kept = {
            name: select_rows(done, state.new_zeros(()), state) for name, state in self.context_state.items()
        }
        copy_acting_rows(
            self.memory_state, updated | self.context.add_observation(kept, observation), observation
        )


def copy_acting_rows(targets: Observation, values: Observation, observation: Observation) -> None:
    """A player that waits for its next turn keeps its entries of `targets`."""
    is_acting = observation.get("is_acting")
    for name, value in values.items():
        targets[name].copy_(value if is_acting is None else select_rows(is_acting, value, targets[name]))
