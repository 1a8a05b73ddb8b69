"""The search bots, and the value of a position. Importing any module here needs the `search` extra."""
