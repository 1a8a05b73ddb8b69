env:
  policy: model
  policy_adapter:
  training_seats:
  - FRANCE
  opponent_models:
  - hold
  opponent_pool:
  pool_sampling: weighted
  seed: 0
  tokenizer_name:
  max_token_length: 4096
  max_reply_tokens: 512
  transcript: grow
  prompt_style: compact
  prompts_dir:
  thinking_mode: false
  reasoning_effort:
  chat_template_kwargs: {}
  scoring: centers
  invalid_penalty: 1.0
  length_penalty: 0.0
  credit: match
  value_draws: 8
  discount: 1.0
  horizon:
  start_positions:
  imitation_noise: 0.0
  imitation_top:
  eval_opponents:
  eval_episodes: 1
  move_quality: false
  max_eval_workers: 16
  steps_per_eval: 0
  data_dir_to_save_evals: checkpoints
  checkpoint_step: 5
  checkpoints:
  - step_5
  entrants:
  tournament_matches: 20
  rating_anchor:
  max_cost:
  group_size: 4
  total_steps: 1
  rollout_server_url: http://localhost:8000
  max_batches_offpolicy: 3
  min_batch_allocation:
  inference_weight: 1.0
  max_num_workers: -1
  max_num_workers_per_node:
  ensure_scores_are_not_same: false
  include_messages: false
  endpoint_patience: 900.0
  doctor_timeout: 900.0
  workers: 0
  ray_address:
  data_path_to_save_groups:
  save_game_logs: true
  game_logs_dir: game_logs
  max_game_logs:
  use_wandb: false
  wandb_name:
  env_name:
  wandb_project:
  wandb_group:
  num_rollouts_to_keep: 32
  num_rollouts_per_group_for_logging: 1
  max_game_turns: 1
  supply_center_weight: 1.0
  survival_bonus: 0.1
  win_bonus: 5.0
  max_notes_length: 200
  negotiation_rounds: 0
  max_message_length: 200
  bot_press: silent
  price_promises: false
openai:
- base_url: http://127.0.0.1:35151/v1
  model_name: HuggingFaceTB/SmolLM2-135M-Instruct
  server_type:
  tokenizer_name:
  family:
    thinking_opens:
    thinking_closes:
    answer_opens:
    starts_thinking:
    turn_ends: []
    system_role:
    thinking_switch:
    effort_switch:
  api:
  api_version:
  api_key_env:
  api_key_file:
  headers: {}
  proxy:
  ca_bundle:
  timeout: 1200.0
  num_max_requests_at_once: 512
  num_requests_for_eval: 64
  requests_per_minute:
  max_reply_tokens:
  prompt_style:
  prompts_dir:
  sampling:
    temperature: 1.0
    top_p: 1.0
    top_k: -1
    min_p: 0.0
    repetition_penalty: 1.0
    presence_penalty: 0.0
    frequency_penalty: 0.0
    seed: auto
  reasoning_effort:
  extra_body: {}
  input_price_per_million: 0.0
  cached_input_price_per_million:
  output_price_per_million: 0.0
  adapter: step_5
  weights_dir:
models: {}
slurm: false
