"""Playing jobs in Ray actors.

The run's own process keeps a `Crew` of `Link`s. Each link sends `Mail` to its `Worker`, and takes `Heartbeat`s back.
"""
