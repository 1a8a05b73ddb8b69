"""A run's models: their tokenizers, pools and token limits."""
