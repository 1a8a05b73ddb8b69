# The example harness, with a small model in this process. Run it from a checkout, or after `turnhall examples`.
env:
  command: [python, examples/harness.py]
  training_seats: player
  opponent_models: [policy]
  total_steps: 2
  max_reply_tokens: 16
openai:
  server_type: local
  model_name: HuggingFaceTB/SmolLM2-135M-Instruct
