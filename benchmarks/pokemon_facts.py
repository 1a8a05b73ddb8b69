"""What Pokémon's prompts showed against what the simulator then did: python benchmarks/pokemon_facts.py [BATTLES]."""

import argparse
import asyncio
import itertools
import os
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envs.core.prompts import Prompts
from envs.pokemon.config import FORMATS, PokemonConfig, other
from envs.pokemon.dex import to_id
from envs.pokemon.events import STATUSES, percent
from envs.pokemon.game import open_battle
from envs.pokemon.protocol import Line, parse_condition, parse_details, parse_line
from envs.pokemon.spec import SPEC
from envs.pokemon.view import Choice, View
from envs.pokemon.wording import template_variables

PROMPTS = Prompts(SPEC.prompts_dir)
LINEUPS = list(itertools.product(FORMATS, SPEC.bots, ("heuristic", "random")))
AT_ONCE = 16
AGREED, UNEXPLAINED = "agreed", "UNEXPLAINED"
# The log does not tell x2 from x4, so the workers are made to log each multiplier that the real battle applies.
WITNESS = """
if (require("node:worker_threads").isMainThread) {
  const { Battle } = require("@pkmn/sim");
  const actions = Object.getPrototypeOf(new Battle({ formatid: "gen9customgame" }).actions);
  const watch = (name, look) => {
    const real = actions[name];
    actions[name] = function (...args) {
      const result = real.apply(this, args);
      look(result, ...args);
      return result;
    };
  };
  const tell = (user, target, move, times) => {
    const truth = [target.ability, target.illusion ? "disguised" : ""];
    if (!move.flags.futuremove) user.battle.add("witness", user.side.id, move.name, times, ...truth);
  };
  watch("getDamage", (damage, user, target, move) => {
    if (typeof damage === "number" && move.flags) tell(user, target, move, 2 ** target.getMoveHitData(move).typeMod);
  });
  for (const step of ["hitStepTryHitEvent", "hitStepTypeImmunity", "hitStepTryImmunity"]) {
    watch(step, ([lands], [target], user, move) => {
      if (!lands && lands !== "" && !target.volatiles.protect) tell(user, target, move, 0);
    });
  }
}
"""


class Shown(NamedTuple):
    """The move that a seat chose, as its prompt showed it."""

    name: str
    effectiveness: float
    foe_ability: str


class Tally:
    """How many comparisons were of each kind, by subject, with examples."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.examples: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)

    def add(self, subject: str, kind: str, where: str, example: object) -> None:
        self.counts[subject][kind] += 1
        if kind != AGREED:
            self.examples[subject, kind].setdefault(where, str(example))

    def report(self, examples: int) -> None:
        for subject, counts in sorted(self.counts.items()):
            print(f"{subject}: {counts.total()} compared")
            for kind, count in counts.most_common():
                print(f"  {count:7} {count / counts.total():7.2%}  {kind}")
                for where, example in [*self.examples[subject, kind].items()][
                    : 20 if kind == UNEXPLAINED else examples
                ]:
                    print(f"{'':19}{where}: {example}")


def judge_move(seat: str, shown: Shown, turn: list[Line]) -> tuple[str, object] | None:
    """How a shown effectiveness compares with the move's first hit, if it got as far as a target."""
    for index, line in enumerate(turn):
        if line.kind == "witness" and line.args[0] == seat and shown.name.startswith(line.args[1]):
            real, ability, disguised = float(line.args[2]), line.args[3], line.args[4]
        elif line.kind == "cant" and line.tags.get("of", "").startswith(seat) and shown.name in line.args:
            real, ability, disguised = 0, to_id(line.args[1].removeprefix("ability: ")), ""
        else:
            continue
        earlier = turn[:index]
        reasons = {
            AGREED: real == shown.effectiveness,
            "a switch came first": any(one.kind in ("switch", "drag") for one in earlier),
            "a Terastallization came first": any(one.kind == "-terastallize" for one in earlier),
            "the foe was in disguise": bool(disguised),
            "the foe's ability was not known": not shown.foe_ability and not real and _gives_away(turn, ability),
            "a type, forme, item or the field changed first": any(map(_changes_matchups, earlier)),
            "health changed first (Tera Shell, Endeavor)": (ability == "terashell" or shown.name == "Endeavor")
            and any(one.kind in ("-damage", "-heal") for one in earlier),
        }
        return next((kind for kind, holds in reasons.items() if holds), UNEXPLAINED), (shown, line.args)
    return None


def _gives_away(turn: list[Line], ability: str) -> bool:
    return any(to_id(part).endswith(ability) for one in turn if one.kind != "witness" for part in _parts(one))


def _parts(line: Line) -> tuple[str, ...]:
    return *line.args, *line.tags.values()


def _changes_matchups(line: Line) -> bool:
    lasting = {"typechange", "move: Roost", "Magnet Rise", "Air Balloon"}
    changes = ("-formechange", "detailschange", "-transform", "-weather", "-fieldstart", "-fieldend")
    return line.kind in changes or not lasting.isdisjoint(line.args)


def judge_team(view: View, shown: list[dict[str, Any]], team: list[list[str]]) -> Iterator[tuple[str, str, object]]:
    """How the health and status of each opposing Pokémon in a prompt compare with the simulator's."""
    species = {view.dex.species[parse_details(details)[0]].name: condition for details, condition, _ in team}
    has_illusion = any(one.name in species for one in view.dex.illusionists)
    for seen in shown:
        name = next((name for name in species if name.startswith(seen["name"])), "")
        health, status = parse_condition(species[name]) if name else (-1, "")
        error = percent(health) - seen["hp"]
        regenerates = "Regenerator" in view.dex.species[seen["species"]].abilities or seen["name"] == "Ditto"
        reasons = {
            AGREED: not error and STATUSES.get(status, "") == seen["status"],
            "Regenerator, by one point of rounding": regenerates and abs(error) == 1,
            "Regenerator, not yet known": regenerates and not seen["ability"] and 0 < error <= 34,
            "the team has a Zoroark": has_illusion,
        }
        kind = next((kind for kind, holds in reasons.items() if holds), UNEXPLAINED)
        yield "health and status", kind, (seen["species"], seen["hp"], seen["status"], species.get(name))
    fainted = sum(not seen["hp"] for seen in shown), sum(condition.endswith("fnt") for _, condition, _ in team)
    yield "number fainted", AGREED if fainted[0] == fainted[1] else UNEXPLAINED, fainted


async def play(seed: int, tally: Tally) -> None:
    format, *bots = LINEUPS[seed % len(LINEUPS)]
    rng, where = random.Random(seed), f"seed {seed}"
    chosen: dict[str, Shown] = {}
    turn: list[Line] = []
    async with open_battle(PokemonConfig(format=format), PROMPTS, seed, None) as game:
        while decisions := game.decisions():
            actions: dict[str, Choice] = {}
            for seat, decision in decisions.items():
                view = decision.view
                shown: dict[str, Any] = template_variables(view, likely_sets=False)
                team = game.frame()["sides"][other(seat)]["team"]
                for subject, kind, example in judge_team(view, [shown["foe"], *shown["foe_bench"]], team):
                    tally.add(subject, kind, where, (game.turn, example))
                choice = actions[seat] = SPEC.bots[bots[seat == "p2"]](view, rng)
                for move in shown["moves"]:
                    if (choice.kind, choice.slot) == ("move", move["slot"]) and move["effectiveness"]:
                        ability = view.observer.ability(view.foe_side)
                        chosen[seat] = Shown(move["name"], float(move["effectiveness"]), ability)
            await game.apply(actions)
            turn += map(parse_line, game.frame()["log"])
            if not game.decisions() or any(line.kind == "turn" for line in turn):
                for seat, move in chosen.items():
                    if verdict := judge_move(seat, move, turn):
                        tally.add("effectiveness", verdict[0], where, (game.turn, verdict[1]))
                chosen, turn = {}, []


async def measure(battles: int) -> Tally:
    tally, seeds = Tally(), iter(range(battles))

    async def lane() -> None:
        for seed in seeds:
            await play(seed, tally)

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("battles", type=int, nargs="?", default=1000)
    parser.add_argument("--examples", type=int, default=0, help="How many to print of each kind of disagreement.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (witness := Path(folder, "witness.cjs")).write_text(WITNESS)
        os.environ["NODE_OPTIONS"] = f'--require "{witness}"'
        asyncio.run(measure(options.battles)).report(options.examples)
