"""The `search` bot: Monte Carlo playouts over guesses at the unseen cards. Importing it needs the `search` extra."""

from envs.hearts.search.bot import choose_card, prepare

__all__ = ["choose_card", "prepare"]
