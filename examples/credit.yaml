# What `python -m benchmarks.credit` plays. It adds the paths, the seeds, the start positions and the credit.
env:
  training_power: rotate
  opponent_models: [dumbbot]
  max_game_turns: 4
  transcript: fresh
  max_token_length: 1024
  max_reply_tokens: 56
  group_size: 8
  save_game_logs: false
  use_wandb: false
