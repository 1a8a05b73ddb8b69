"""Tools for testing a game, or a program that uses one."""
