"""The scoring systems."""

from collections.abc import Mapping
from operator import mul

from envs.core.game import Standing
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.rules.board import HOMES, SOLO_CENTERS
from envs.diplomacy.rules.position import Position

SCORINGS = ("centers", "sum_of_squares", "draw_size")


def standing(config: DiplomacyConfig, position: Position, power: str, seasons_lived: int, phases: int = 0) -> Standing:
    """A power's score and statistics in a position, under the configured scoring system."""
    counts, winner = [*map(len, position.centers.values())], position.winner
    centers, won = len(position.centers[power]), winner == power
    squares = float(won) if winner else centers**2 / sum(map(mul, counts, counts))
    if config.scoring == "sum_of_squares":
        parts = {"sum_of_squares": squares}
    elif config.scoring == "draw_size":
        parts = {"draw_size": float(won) if winner else bool(centers) / sum(map(bool, counts))}
    else:
        # A solo counts as 18 centres and every season, so that an earlier one never scores less.
        parts = {
            "centers": (min(centers, SOLO_CENTERS) - len(HOMES[power])) * config.supply_center_weight,
            "survival": (2 * config.max_game_turns if won else seasons_lived) * config.survival_bonus,
            "win": won * config.win_bonus,
        }
    stats = {
        "turns": float(phases),
        "centers": float(centers),
        "sum_of_squares": squares,
        "survival": centers > 0,
        "top": centers == max(counts),
    }
    return Standing(parts, won, stats, out=centers == 0)


def expected_scores(config: DiplomacyConfig, centers: Mapping[str, float]) -> dict[str, float]:
    """The scores of powers that can expect so many centres. Survival and solos are left out."""
    if config.scoring == "sum_of_squares":
        squares = {power: max(0.0, count) ** 2 for power, count in centers.items()}
        return {power: square / sum(squares.values()) for power, square in squares.items()}
    return {power: count * config.supply_center_weight for power, count in centers.items()}
