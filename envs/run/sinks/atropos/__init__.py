"""The sink for an Atropos rollout server, and its format of a group."""
