"""Adjudicates the legal orders of a movement phase.

Only two kinds of question are ever open: does a move succeed, and does a convoy hold? Every strength is
bounded below and above from the answers known so far, and a question is answered once its bounds agree.
What is then left waits on itself. That is either a ring of moves, which all succeed, or a convoy
paradox, whose convoys all fail (the Szykman rule). Units are named by the province they start in.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from envs.diplomacy.rules.board import neighbours, province_of
from envs.diplomacy.rules.convoys import Route
from envs.diplomacy.rules.orders import Order, Unit, Verb
from envs.diplomacy.rules.results import Outcome

_MOVE, _SUPPORT, _CONVOY = Verb.MOVE, Verb.SUPPORT, Verb.CONVOY

Question = tuple[Verb, str]  # (MOVE, unit): does it arrive? (CONVOY, army): does a chain of fleets survive?
Answer = bool | None  # None while unknown
Bounds = tuple[int, int]


class Command(NamedTuple):
    """A unit with its power and the order that it plays. `default`: it holds for want of a legal order."""

    power: str
    unit: Unit
    order: Order
    default: bool


class Clash:
    """The adjudication of one movement phase. Once built, it knows which units `moved` and which were `dislodged`."""

    def __init__(
        self, commands: Mapping[str, Command], routes_from: Callable[[str], Mapping[str, list[Route]]]
    ) -> None:
        self._commands = commands
        self._goal: dict[str, str] = {}
        self._attackers: dict[str, list[str]] = {}
        for origin, command in commands.items():
            if command.order.verb is _MOVE:
                assert command.order.destination is not None
                goal = self._goal[origin] = province_of(command.order.destination)
                self._attackers.setdefault(goal, []).append(origin)
        self._supporters: dict[str, list[str]] = defaultdict(list)
        self._carriers: dict[str, list[str]] = defaultdict(list)
        self._helped: dict[str, str] = {}
        self._match_helpers()
        # The fully ordered routes of each army that goes by sea.
        self._voyages = {
            army: [route for route in routes_from(army)[goal] if set(route).issubset(self._carriers[army])]
            for army, goal in self._goal.items()
            if self._goes_by_sea(army)
        }
        self._answers: dict[Question, bool] = {}
        self._waits_on: list[Question] = []
        self._answer_all()
        self._winner = {goal: origin for origin, goal in self._goal.items() if self._answers[_MOVE, origin]}
        self.moved = set(self._winner.values())
        self.dislodged = {goal for goal in self._winner if goal in commands and goal not in self.moved}

    def outcome(self, province: str) -> Outcome:
        verb = self._commands[province].order.verb
        if verb is _MOVE:
            if province in self.moved:
                return Outcome.OK
            return self._convoy_failure(province) or Outcome.BOUNCED
        if verb is not _SUPPORT and verb is not _CONVOY:
            return Outcome.OK
        helped = self._helped.get(province)
        if helped is None:
            return Outcome.VOID
        if verb is _SUPPORT:
            return Outcome.OK if self._support_stands(province) else Outcome.CUT
        if helped not in self._voyages:
            return Outcome.VOID
        if province in self.dislodged:
            return Outcome.DISRUPTED
        return self._convoy_failure(helped) or Outcome.OK

    def refuges(self, province: str) -> tuple[str, ...]:
        """The locations to which the unit dislodged from a province may retreat."""
        attacker = self._winner[province]
        barred = None if attacker in self._voyages else attacker
        return tuple(
            location
            for location in neighbours(*self._commands[province].unit)
            if (refuge := province_of(location)) != barred
            and (refuge not in self._commands or refuge in self.moved)
            and not any(self._prevent(rival)[0] for rival in self._attackers.get(refuge, ()))
        )

    def _convoy_failure(self, army: str) -> Outcome | None:
        if self._has_path(army):
            return None
        return Outcome.DISRUPTED if self._voyages[army] else Outcome.NO_CONVOY

    def _match_helpers(self) -> None:
        """Pair each support and convoy with its target, if the target does what the order expects."""
        for helper, (_, _, order, _) in self._commands.items():
            if order.target is None:
                continue
            target = order.target.province
            if target in self._goal:
                matches = order.destination in (self._goal[target], self._commands[target].order.destination)
            else:
                matches = order.destination is None
            if matches:
                self._helped[helper] = target
                (self._supporters if order.verb is _SUPPORT else self._carriers)[target].append(helper)

    def _goes_by_sea(self, army: str) -> bool:
        """Whether a move is meant to go by convoy.

        VIA shows that intent, and so does a convoy order from the army's own power.
        """
        power, _, order, _ = self._commands[army]
        if order.via or army not in self._carriers:
            return order.via
        return any(self._commands[fleet].power == power for fleet in self._carriers[army])

    def _answer_all(self) -> None:
        questions: list[Question] = [(_CONVOY, army) for army in self._voyages]
        questions += [(_MOVE, origin) for origin in self._goal]
        while questions:
            waiting: dict[Question, list[Question]] = {}
            for question in questions:
                self._waits_on = []
                verb, unit = question
                answer = self._move_succeeds(unit) if verb is _MOVE else self._convoy_holds(unit)
                if answer is None:
                    waiting[question] = self._waits_on
                else:
                    self._answers[question] = answer
            if len(waiting) == len(questions):
                self._break_cycle(waiting)
            questions = [question for question in waiting if question not in self._answers]

    def _break_cycle(self, waiting: Mapping[Question, list[Question]]) -> None:
        # The smallest closure is a cycle that waits on nothing outside itself.
        cycle = min((_closure(question, waiting) for question in waiting), key=len)
        convoys = [question for question in cycle if question[0] is _CONVOY]
        self._answers.update(dict.fromkeys(convoys, False) if convoys else dict.fromkeys(cycle, True))

    def _ask(self, verb: Verb, unit: str) -> Answer:
        """A known answer; or else None, and the question in hand is noted as waiting on this one."""
        answer = self._answers.get((verb, unit))
        if answer is None:
            self._waits_on.append((verb, unit))
        return answer

    def _has_path(self, origin: str) -> Answer:
        return self._ask(_CONVOY, origin) if origin in self._voyages else True

    def _convoy_holds(self, army: str) -> Answer:
        holds: Answer = False
        for route in self._voyages[army]:
            hits = [self._ask(_MOVE, enemy) for sea in route for enemy in self._attackers.get(sea, ())]
            if True in hits:
                continue
            if None not in hits:
                return True
            holds = None
        return holds

    def _support_stands(self, supporter: str) -> Answer:
        stands: Answer = True
        for attacker in self._attackers.get(supporter, ()):
            if self._commands[attacker].power == self._commands[supporter].power:
                continue
            # The unit that the support is aimed at cuts it only by dislodging the supporter.
            aimed_at = attacker == self._goal.get(self._helped[supporter])
            cuts = self._ask(_MOVE, attacker) if aimed_at else self._has_path(attacker)
            if cuts:
                return False
            if cuts is None:
                stands = None
        return stands

    def _strength(self, unit: str, without: str | None = None) -> Bounds:
        """Bounds on a unit's strength: one, plus the supports that stand, leaving out those of the power `without`."""
        low = high = 1
        for supporter in self._supporters.get(unit, ()):
            if self._commands[supporter].power != without:
                stands = self._support_stands(supporter)
                low += stands is True
                high += stands is not False
        return low, high

    def _head_to_head(self, origin: str) -> bool:
        goal = self._goal[origin]
        return self._goal.get(goal) == origin and origin not in self._voyages and goal not in self._voyages

    def _prevent(self, origin: str) -> Bounds:
        """The strength with which a move keeps others out of its destination."""
        path = self._has_path(origin)
        beaten = self._ask(_MOVE, self._goal[origin]) if self._head_to_head(origin) else False
        if path is False or beaten:
            return 0, 0
        low, high = self._strength(origin)
        return (low if path and beaten is False else 0), high

    def _move_succeeds(self, origin: str) -> Answer:
        path = self._has_path(origin)
        if not path:
            return path
        goal = self._goal[origin]
        rivals = [self._prevent(rival) for rival in self._attackers[goal] if rival != origin]
        if goal not in self._commands:
            return _beats(self._strength(origin), rivals) if rivals else True
        if goal not in self._goal or self._head_to_head(origin):
            return self._dislodges(origin, goal, [self._strength(goal), *rivals])
        leaves = self._ask(_MOVE, goal)
        if leaves:
            return _beats(self._strength(origin), rivals)
        # A unit that fails to leave defends alone.
        if_it_stays = self._dislodges(origin, goal, [(1, 1), *rivals])
        if leaves is False or if_it_stays == _beats(self._strength(origin), rivals):
            return if_it_stays
        return None

    def _dislodges(self, origin: str, goal: str, opposition: list[Bounds]) -> Answer:
        """Whether a move drives out the unit in `goal`. No power dislodges its own unit, or helps another to."""
        defender = self._commands[goal].power
        if defender == self._commands[origin].power:
            return False
        return _beats(self._strength(origin, without=defender), opposition)


def _beats(attack: Bounds, opposition: list[Bounds]) -> Answer:
    """Whether an attack is stronger than each opposing force; None while the bounds leave that open."""
    wins: Answer = True
    for low, high in opposition:
        if attack[1] <= low:
            return False
        if attack[0] <= high:
            wins = None
    return wins


def _closure(start: Question, waiting: Mapping[Question, list[Question]]) -> list[Question]:
    """A question, and all that it waits on, directly or not."""
    reached = [start]
    for question in reached:
        reached += [other for other in dict.fromkeys(waiting[question]) if other not in reached]
    return reached
