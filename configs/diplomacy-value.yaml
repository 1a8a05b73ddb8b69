# Each cohort forks at one decision, which the search's value scores. It needs the `search` extra.
# The advantages are not scaled, so switch off the trainer's division by a group's standard deviation.
env:
  training_power: rotate
  opponent_models: [search2]
  credit: value
  group_size: 8
  move_quality: true
  total_steps: -1
openai:
  base_url: http://localhost:9004/v1
  model_name: Qwen/Qwen3-8B
  num_max_requests_at_once: 256
