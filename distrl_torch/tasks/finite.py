"""Risk tasks that are finite MDPs, which `drl.tabular` solves exactly."""

from typing import Any

from ..errors import require, require_count
from ..tabular import MDP, MDPEnv

Outcome = tuple[float, int, float, bool]
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""Up, right, down and left."""


def cliff(
    gamma: float = 0.99, rows: int = 4, columns: int = 6, slip: float = 0.06, step_cost: float = 0.06
) -> MDP:
    """A grid whose bottom row is the start, a cliff (reward -1) and the goal (reward 1), both terminal.

    With probability `slip` a move has a random direction. The state is `row * columns + column`.
    """
    require_count("rows", rows, 2, 100)
    require_count("columns", columns, 3, 100)

    def get_outcome(row: int, column: int, action: int, move: int) -> Outcome:
        row = min(max(row + MOVES[move][0], 0), rows - 1)
        column = min(max(column + MOVES[move][1], 0), columns - 1)
        terminated = row == rows - 1 and column > 0
        reward = (1 if column == columns - 1 else -1) if terminated else -step_cost
        return slip / 4 + (1 - slip) * (move == action), row * columns + column, reward, terminated

    table = [
        [[get_outcome(*divmod(state, columns), action, move) for move in range(4)] for action in range(4)]
        for state in range(rows * columns)
    ]
    return MDP.from_table(table, gamma, start=(rows - 1) * columns)


def inventory(gamma: float = 0.99, days: int = 5, shelf: int = 4, spike: float = 0.04) -> MDP:
    """The action is the order-up-to level. Demand is 0, 1 or 2, or `shelf` with probability `spike`.

    Per unit, the purchase cost is 1, the price 2, the holding cost 0.4 and the stockout penalty 4.
    The state is `day * (shelf + 1) + stock`.
    """
    demands = [(0, 0.3 * (1 - spike)), (1, 0.4 * (1 - spike)), (2, 0.3 * (1 - spike)), (shelf, spike)]

    def get_outcome(day: int, stock: int, level: int, demand: int, prob: float) -> Outcome:
        available = max(stock, level)
        sold = min(available, demand)
        reward = 2 * sold - (available - stock) - 0.4 * (available - sold) - 4 * (demand - sold)
        return prob, min(day + 1, days - 1) * (shelf + 1) + available - sold, reward, day == days - 1

    levels = range(shelf + 1)
    table = [
        [[get_outcome(day, stock, level, *demand) for demand in demands] for level in levels]
        for day in range(days)
        for stock in levels
    ]
    return MDP.from_table(table, gamma)


def betting(
    gamma: float = 0.99, rounds: int = 6, win: float = 0.7, stakes: tuple[float, ...] = (0, 1, 3)
) -> MDP:
    """Bet one of `stakes`, winning with probability `win`. The state is the round; wealth is unobserved."""
    require(rounds >= 1, f"rounds must be at least 1, not {rounds}.")
    last, results = rounds - 1, ((win, 1), (1 - win, -1))
    table = [
        [[(prob, min(s + 1, last), sign * stake, s == last) for prob, sign in results] for stake in stakes]
        for s in range(rounds)
    ]
    return MDP.from_table(table, gamma)


def coin(gamma: float = 1.0) -> MDP:
    """The first reward is 0 or 10. Then action 0 gives 0, and action 1 gives -2 or 3, equally likely."""
    flip = [(0.5, 1, 0, False), (0.5, 1, 10, False)]
    return MDP.from_table([[flip, flip], [[(1, 1, 0, True)], [(0.5, 1, -2, True), (0.5, 1, 3, True)]]], gamma)


TASKS: dict[str, Any] = {"cliff": cliff, "inventory": inventory, "betting": betting, "coin": coin}


def make(task: str, **kwargs: Any) -> MDPEnv:
    return MDPEnv(TASKS[task](**kwargs))
