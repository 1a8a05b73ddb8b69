# A league from `random` to `search3`. Each cohort draws one line-up, most often one that the policy is a match for.
# It needs the `search` extra.
env:
  training_power: rotate
  horizon: 1
  pool_sampling: even
  opponent_pool:
    - {opponents: [random]}
    - {opponents: [random, dumbbot], name: weak}
    - {opponents: [dumbbot]}
    - {opponents: [dumbbot, dumbbot, search1], name: middling}
    - {opponents: [search1]}
    - {opponents: [search2]}
    - {opponents: [search3]}
  eval_opponents:
    dumbbot: [dumbbot]
    search2: [search2]
  total_steps: -1
openai:
  base_url: http://localhost:9004/v1
  model_name: Qwen/Qwen3-8B
  num_max_requests_at_once: 256
