"""What a run tells its user: the console and W&B."""
