# What the demo plays: as little as shows the whole loop on two cores. demo.py adds the model, the paths and the port.
env:
  training_power: FRANCE
  opponent_models: [random]
  max_game_turns: 1
  transcript: fresh
  max_token_length: 1024
  max_reply_tokens: 40
  max_batches_offpolicy: 1
  steps_per_eval: 0
openai:
  server_type: local
