"""Reads a model's reply as orders: blocks.py finds the answer, tokens.py and grammar.py parse its lines."""

from envs.diplomacy.reader.reading import read_orders

__all__ = ["read_orders"]
