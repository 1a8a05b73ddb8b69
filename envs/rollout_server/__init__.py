"""`turnhall rollout-server`: the queue between environments and a trainer, with Atropos's routes."""
