"""From chat messages to token ids, and rows that grow by ids."""
