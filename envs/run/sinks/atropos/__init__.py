"""The sink for a rollout server, ours or Atropos's, and their format of a group."""
