"""Playing jobs in Ray actors.

The run's own process has a `RayExecutor`, with a `WorkerHandle` for each `Worker`. A handle sends its worker
`JobBatch`es, and takes `Heartbeat`s back.
"""
