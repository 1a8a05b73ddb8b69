"""What every game stands on: the game protocol, the config, prompts, players, the match and its record."""
