"""Scripted policies for every game, and a check of rows."""

import re

from envs.testing.scripted import ScriptedPolicy, checksum_logprobs
from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL, play_from_menu
from tests.support.servers import program

QUIET = {"opponent_models": "hold", "max_game_turns": 1}
SHORT = {
    "diplomacy": {"opponent_models": ["policy", "dumbbot"], "max_game_turns": 3, "training_seats": ["FRANCE", "ITALY"]},
    "hearts": {"opponent_models": ["duck", "policy"], "max_token_length": 1800, "credit": "to_go"},
    "papersseum": {"opponent_models": "planner", "match_seconds": 18},
    "pokemon": {"opponent_models": "random", "max_game_turns": 8, "faint_opponent": 0.1},
}


def any_game(prompt, rng):
    """A reply that is often legal, whichever game asks."""
    last = prompt.rpartition("<|im_start|>user")[2]
    if "<orders>" in prompt:
        return play_from_menu(prompt, rng)
    if cards := re.findall(r"\b[2-9TJQKA][CDHS]\b", last.rpartition("egal")[2]):
        return f"<card>{rng.choice(cards)}</card>"
    if head := re.search(r"\((\d+),(\d+)\)", last):
        (row, column), side = map(int, head.groups()), rng.choice([-9, -6, 5, 8])
        return f"<waypoints>({row + side},{column}) ({row + side},{column + side}) ({row},{column + side})</waypoints>"
    return rng.choice([f"<choice>move {rng.randint(1, 4)}</choice>", "Hm."])


def scripted(script=any_game):
    return ScriptedPolicy(load_tokenizer(MODEL), script)


def short(game):
    if game == "pokemon":
        program("node")
    return SHORT[game]


async def silent(ask):
    return ""


def sampled_spans(row):
    """For each reply that a row trains: its prompt's ids and its own. Checks each against the checksums."""
    assert row.logprobs == [value * mask for value, mask in zip(checksum_logprobs(row.ids), row.mask, strict=True)]
    edges = [i for i in range(1, len(row.mask)) if row.mask[i] != row.mask[i - 1]] + [len(row.mask)]
    return [(row.ids[:start], row.ids[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def all_rows(episodes):
    return [row for episode in episodes for rows in episode.rows.values() for row in rows]
