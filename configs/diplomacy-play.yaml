# For `play`: two rounds of press against six search bots that make, keep and break deals. It needs the `search` extra.
env:
  opponent_models: [search2]
  negotiation_rounds: 2
  bot_press: mixed
  max_message_length: 400
