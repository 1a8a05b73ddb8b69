# For Atropos's example trainer and its own vLLM server; docs/guides/atropos.md has the commands.
# One replica, because that trainer updates the weights on one port only.
env:
  training_power: FRANCE
  opponent_models: [dumbbot]
  max_game_turns: 10
  horizon: 1
  group_size: 4
  total_steps: -1
  max_token_length: 4096     # the server does not tell its limit: keep this at or below its --max-model-len
  max_reply_tokens: 512
  rollout_server_url: http://localhost:8000
openai:
  base_url: http://localhost:9001/v1
  model_name: Qwen/Qwen3-1.7B
  server_type: vllm
