"""Hearts' own settings. The defaults are hearts-gym's rules, and the names are OpenSpiel's."""

from envs.core.config.schema import EnvConfig

RULE_SETTINGS = ("qs_breaks_hearts", "no_pts_on_first_trick")


class HeartsConfig(EnvConfig):
    """The `env` settings for Hearts: two optional rules."""

    qs_breaks_hearts: bool = False
    """Hearts may also be led once the queen of spades has been played."""
    no_pts_on_first_trick: bool = False
    """A seat with no clubs may not discard a heart or the queen of spades on the first trick."""
