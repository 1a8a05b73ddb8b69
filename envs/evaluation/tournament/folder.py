"""A tournament's folder, and the plan that says what is played in it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from envs.core.disk import writing
from envs.core.record import Stored
from envs.core.spec import GameSpec
from envs.evaluation.corrections import REVISION
from envs.evaluation.identity import Ruled, differences, rule_differences
from envs.evaluation.match_folder import MatchFolder
from envs.evaluation.tournament.tables import Table
from proxy.errors import SetupError

TOURNAMENT_VERSION = 1
_PLAN = "tournament.json"
_RATINGS = "ratings.json"


class Entrant(Stored):
    """One who is rated: the bot or model that plays for it, and what tells that from any other."""

    player: str
    facts: dict[str, Any]


class Plan(Ruled):
    """A tournament's game, rules, entrants and tables. It is saved as tournament.json."""

    format: Literal["turnhall.tournament"] = "turnhall.tournament"
    version: int = TOURNAMENT_VERSION
    # See corrections.py.
    revision: int = REVISION
    seed: int
    entrants: dict[str, Entrant]
    tables: Sequence[Table] = ()


class TournamentFolder(MatchFolder):
    """The folder that holds one tournament: its plan, records, ratings and pages."""

    noun = "tournament"

    def plan(self) -> Plan | None:
        others = ("evaluation.json", "checkpoints.json", _RATINGS, "records")
        return self._read_heading(_PLAN, Plan, TOURNAMENT_VERSION, others)

    def take_over(self, spec: GameSpec[Any], new: Plan) -> Plan:
        """The plan to go on with: `new`, with the tables and the further entrants of any that was begun here."""
        old = self.plan()
        if old is None:
            return new
        if unlike := [*rule_differences(spec, old, new), *differences("seed", old.seed, new.seed)]:
            raise self._holds_another(unlike)
        for name in (name for name in new.entrants if name in old.entrants):
            if unlike := list(differences("", old.entrants[name].facts, new.entrants[name].facts)):
                raise SetupError(
                    f"{name} is not what played under that name in {self.path}: {'; '.join(map(str.strip, unlike))}. "
                    "Enter it under another name, or name a new folder with --env.data_dir_to_save_evals."
                )
        return old.model_copy(update={"entrants": old.entrants | new.entrants})

    def begin(self, plan: Plan) -> None:
        """Write down the plan, before any of its matches is played."""
        if plan.revision != REVISION:
            raise self._holds_another(["it was begun with a release that played or scored matches otherwise"])
        with writing(self.path):
            self.replace(_PLAN, plan.model_dump_json(indent=2))
            (self.path / "records").mkdir(exist_ok=True)

    def write_ratings(self, ratings: Mapping[str, Any]) -> None:
        with writing(self.path):
            self.replace(_RATINGS, json.dumps(ratings, indent=2))
