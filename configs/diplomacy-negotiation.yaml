# Two rounds of press against six search bots that make, keep and break deals. It needs the `search` extra.
env:
  training_power: rotate
  opponent_models: [search2]
  negotiation_rounds: 2
  bot_press: mixed
  horizon: 3                 # long enough for a reprisal to count
  max_token_length: 8192     # start the server with a --max-model-len as large
  total_steps: -1
openai:
  base_url: http://localhost:9004/v1
  model_name: Qwen/Qwen3-8B
  num_max_requests_at_once: 256
