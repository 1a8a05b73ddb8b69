"""Kuhn poker as a Turnhall game: three cards, one each, and one round of betting.

python examples/kuhn_poker.py evaluate --env.policy bold --env.eval_episodes 200
"""

import random
import re
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from turnhall import EnvConfig, GameSpec, Message, Reading, Rejection, Standing, main

SEATS = ("first", "second")
CARDS = ("jack", "queen", "king")
# For each way that the betting can end: the stake, and who takes it. None is the higher card.
ENDINGS = {"pass pass": (1, None), "bet bet": (2, None), "pass bet bet": (2, None)}
FOLDS = {"bet pass": (1, "first"), "pass bet pass": (1, "second")}


@dataclass(frozen=True)
class Choice:
    """A decision. `view` is all that its seat may see: its own card, and the betting."""

    view: tuple[str, str]

    def prompts(self) -> Iterator[list[Message]]:
        card, betting = self.view
        rules = "Kuhn poker. King beats queen beats jack. After a bet, pass folds and bet calls."
        yield [Message(role="user", content=f"{rules}\nYour card: {card}. So far: {betting or '-'}. Pass or bet?")]

    def read(self, reply: str) -> Reading[str]:
        if words := re.findall(r"\b(pass|bet)\b", reply.lower()):
            return Reading(words[-1])
        return Reading("pass", faults=1, rejected=(Rejection(reply[:40], "say pass or bet"),))

    def write(self, action: str) -> str:
        return action

    def choices(self) -> dict[str, str]:
        return {"Fold": "pass", "Call": "bet"} if "bet" in self.view[1] else {"Pass": "pass", "Bet": "bet"}


class Kuhn:
    """A game: the two cards, and the betting so far."""

    def __init__(self, seed: int) -> None:
        self.cards = dict(zip(SEATS, random.Random(seed).sample(CARDS, 2), strict=True))
        self.betting = ""

    @property
    def elapsed(self) -> int:
        return len(self.betting.split())

    @property
    def turn(self) -> str:
        return f"move {self.elapsed + 1}"

    def decisions(self) -> dict[str, Choice]:
        seat = SEATS[self.elapsed % 2]
        return {} if self.betting in ENDINGS | FOLDS else {seat: Choice((self.cards[seat], self.betting))}

    async def apply(self, actions: Mapping[str, str]) -> None:
        self.betting = " ".join([*self.betting.split(), *actions.values()])

    def frame(self) -> dict[str, str]:
        return {"text": f"first: {self.cards['first']}\nsecond: {self.cards['second']}\n{self.betting}"}

    def standings(self) -> dict[str, Standing]:
        stake, winner = {**ENDINGS, **FOLDS}.get(self.betting, (0, None))
        winner = winner or max(SEATS, key=lambda seat: CARDS.index(self.cards[seat]))
        chips = {seat: stake if seat == winner else -stake for seat in SEATS}
        return {seat: Standing({"chips": chips[seat]}, won=chips[seat] > 0) for seat in SEATS}


SPEC = GameSpec(
    name="kuhn",
    summary="Kuhn poker.",
    seats=SEATS,
    config=EnvConfig,
    bots={
        "bold": lambda view, rng: "pass" if view[0] == "jack" and rng.random() < 2 / 3 else "bet",
        "random": lambda view, rng: rng.choice(["pass", "bet"]),
    },
    open=lambda config, prompts, seed, start: nullcontext(Kuhn(seed)),
    largest_decisions=lambda config, prompts: [Choice(("queen", "pass bet"))],
    mirrored=True,
)

if __name__ == "__main__":
    main(SPEC)
