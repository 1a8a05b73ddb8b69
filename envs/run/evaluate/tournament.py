"""Playing one tournament, and gathering its results."""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from envs.core.config.names import spelled
from envs.core.config.schema import EnvConfig
from envs.core.game import Seat
from envs.core.record import Setup
from envs.core.seeds import match_seed
from envs.core.spec import GameSpec
from envs.evaluation.identity import facts_of_player, rules_of
from envs.evaluation.tournament.folder import Entrant, Plan, TournamentFolder
from envs.evaluation.tournament.standings import MatchResult, Seated, standings_of
from envs.evaluation.tournament.tables import Table, linked_to, more_tables, rotations
from envs.run.assembly import Assembly
from envs.run.evaluate.scheduled_matches import ScheduledMatches
from envs.run.models.model_set import ModelSet
from proxy.errors import SetupError

MOST_ENTRANTS = 100


def entrants_of(spec: GameSpec[Any], env: EnvConfig, players: Sequence[str]) -> dict[str, str]:
    """Each entrant's player, by the entrant's name. A player that is named again enters as NAME-2, and so on."""
    if len(players) < 2:
        raise SetupError(
            f"A tournament needs two entrants or more, and has {', '.join(players) or 'none'}. List them, as in "
            f"--env.entrants A,B: entries of `models`, checkpoints or bots ({', '.join(spec.bots) or 'it has none'})."
        )
    if len(players) > MOST_ENTRANTS:
        raise SetupError(f"A tournament takes {MOST_ENTRANTS} entrants at most, not {len(players)}. List fewer.")
    if len(spec.seats_in(env)) < 2:
        fix = "Use `checkpoints` to compare players" if spec.seats else "List them all under env.seats"
        raise SetupError(f"A tournament needs two seats or more, and {spec.name} has one. {fix}.")
    entrants: dict[str, str] = {}
    for player in players:
        copies = (name for number in itertools.count(2) if (name := f"{player}-{number}") not in players)
        entrants[next(name for name in itertools.chain([player], copies) if name not in entrants)] = player
    return entrants


class Tournament(ScheduledMatches[MatchResult]):
    """One tournament: its plan, the matches that are still to play, and the results of those that are over.

    One who has left `entrants` plays no more, but its finished matches still count.
    """

    def __init__(self, assembly: Assembly, entrants: Mapping[str, str], folder: TournamentFolder) -> None:
        spec, config, runner = assembly.spec, assembly.config, assembly.runner
        super().__init__(assembly, folder, config.env.max_eval_workers, MatchResult.of)
        self._folder = folder
        self._entrants = entrants
        self._seats = spec.seats_in(config.env)
        self._public = config.public()
        # By match id, in the order of the schedule.
        self._seatings: dict[str, dict[Seat, str]] = {}
        self._results: dict[str, MatchResult] = {}
        new = Plan(
            game=spec.name,
            rules=rules_of(spec, config),
            reward_code=runner.reward.code if runner.reward else None,
            seed=config.env.seed,
            entrants={
                name: Entrant(player=player, facts=facts_of_player(spec, config, runner.styles, player))
                for name, player in entrants.items()
            },
        )
        self._plan = folder.take_over(spec, new)
        self._schedule(config.env.tournament_matches)
        linked = linked_to(next(iter(entrants)), (seating.values() for seating in self._seatings.values()))
        self.anchor = _anchor(spec, config.env, self._plan, linked)

    @property
    def scheduled(self) -> int:
        return len(self._seatings)

    @property
    def matches(self) -> list[Seated]:
        """Those that are over."""
        return [(seating, self._results[key]) for key, seating in self._seatings.items() if key in self._results]

    def standings(self) -> dict[str, Any]:
        """The contents of ratings.json."""
        names = list(self._entrants)
        return standings_of(self._plan.game, self.matches, names, anchor=self.anchor, scheduled=self.scheduled)

    def _schedule(self, matches: int) -> None:
        """Keep the tables up to the last that was begun, and plan the rest anew for those who now take part."""
        tables = list(self._plan.tables)
        while tables and not any(
            self._folder.has_begun(setup) for setup, _ in self._matches(len(tables) - 1, tables[-1])
        ):
            tables.pop()
        kept = [(table, self._add(number, table)) for number, table in enumerate(tables)]
        added = more_tables(kept, list(self._entrants), seats=len(self._seats), matches=matches, seed=self._plan.seed)
        for number, table in enumerate(added, start=len(tables)):
            self._add(number, table)
        seated = {name for table in (*tables, *added) for name in table}
        entrants = {name: entrant for name, entrant in self._plan.entrants.items() if name in seated}
        self._plan = self._plan.model_copy(update={"tables": [*tables, *added], "entrants": entrants})

    def _add(self, number: int, table: Table) -> int:
        """Take in a table's finished matches, and queue the others if all its entrants take part. Gives how many."""
        before = self.scheduled
        for setup, seating in self._matches(number, table):
            if not self._has_finished(setup):
                if not set(table) <= self._entrants.keys():
                    continue
                self._to_play.append(setup)
            self._seatings[setup.match_id] = seating
        return self.scheduled - before

    def _matches(self, number: int, table: Table) -> Iterator[tuple[Setup, dict[Seat, str]]]:
        """A table's matches, each with its entrant in each seat."""
        plan, is_mirrored = self._plan, self._assembly.spec.mirrored
        for rotation, names in enumerate(rotations(table)):
            seating, match_id = dict(zip(self._seats, names, strict=True)), f"table-{number:05d}-{rotation}"
            setup = Setup(
                game=plan.game,
                purpose="eval",
                match_id=match_id,
                cohort_id=match_id,
                cohort=number,
                index=0,
                seed=match_seed("eval", plan.seed, "tournament", number, "" if is_mirrored else rotation),
                policy_seats=(),
                players={seat: plan.entrants[name].player for seat, name in seating.items()},
                lineup="",
                config=self._public,
                prompts_hash=self._assembly.runner.prompts.hash,
            )
            yield setup, seating

    def _begin(self, models: ModelSet) -> None:
        self._folder.begin(self._plan)

    def _keep(self, setup: Setup, result: MatchResult, *, is_new: bool) -> None:
        self._results[setup.match_id] = result


def _anchor(spec: GameSpec[Any], env: EnvConfig, plan: Plan, linked: Container[str]) -> str:
    """One who has left can be the anchor only if it is `linked` to those who take part by a chain of meetings."""
    if env.rating_anchor:
        anchor = spelled(env.rating_anchor, plan.entrants, "env.rating_anchor", "entrant")
        if anchor not in linked:
            raise SetupError(
                f"env.rating_anchor: no finished match links {anchor} to the entrants, so none could be rated. "
                "Put it back in env.entrants, or name another."
            )
        return anchor
    bots = [name for name in spec.bots if name in plan.entrants and "bot" in plan.entrants[name].facts]
    return next(name for name in (*bots, *plan.entrants) if name in linked)
