"""What our server and `serve` add to Atropos's protocol."""

# On every answer, the run's id. On a request, the run that it is meant for.
RUN_HEADER = "Turnhall-Run"
# On a post, a name for it. The same post under the same name is queued only once.
KEY_HEADER = "Idempotency-Key"
TOKEN_VARIABLE = "TURNHALL_ROLLOUT_TOKEN"
