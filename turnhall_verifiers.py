"""The plug-in `turnhall-verifiers`. verifiers finds plug-ins only as top-level modules."""

from turnhall.verifiers import GameEnv, GameHarness, GameTaskset

__all__ = ["GameEnv", "GameHarness", "GameTaskset"]
