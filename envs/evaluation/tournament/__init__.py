"""Tournaments: who meets whom, what is kept of each match, and the ratings."""
