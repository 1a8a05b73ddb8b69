"""A movement phase's adjudication for search: it gives what `Position` does, at a small share of the cost.

It needs no recursion, since the questions fall into stages that each depend only on earlier ones:

1. Which convoys hold. A fleet that convoys stays where it is, so this turns only on which supports are cut.
2. Which supports are cut by an attack.
3. Attacks on units that stay, and head-to-head battles. These may dislodge supporters.
4. The other moves. Each is taken to succeed, and is struck out if the unit ahead of it fails to leave.
"""

from envs.core.compiled import compiled
from envs.diplomacy.search.board import (
    CONVOY,
    HOLD,
    MOVE,
    SAIL,
    SUPPORT,
    Board,
    Plan,
    goal_of,
    node_of,
    target_of,
    verb_of,
)
from envs.diplomacy.search.tables import (
    AT,
    CENTERS,
    NO_NODE,
    NOBODY,
    NOWHERE,
    POWERS,
    PROVINCE,
    SEA,
    SEA_PROVINCE,
    SEAS_BESIDE,
    STEP_COUNT,
    STEPS,
)

# A move's route. Those up to BY_SEA keep others out of their goal. BEATEN has lost a head-to-head battle.
BY_LAND, BY_SEA, IN_DOUBT, BEATEN, STRANDED = range(5)


@compiled
def adjudicate(board: Board, plan: Plan) -> None:
    """Fill in the board's `after` and `winner`. A unit that is dislodged is at NO_NODE."""
    board.first_attacker[:] = NOWHERE
    board.winner[:] = NOWHERE
    movers = helpers = 0
    any_convoy = False
    for at in range(board.first[POWERS]):
        here = board.units[at]
        verb = verb_of(plan[here])
        board.strength[here], board.backers[here], board.backed[here] = 1, 0, NOWHERE
        board.after[here], board.goal[here] = board.node[here], here
        if MOVE <= verb <= SAIL:
            goal = board.goal[here] = goal_of(plan[here])
            board.next_attacker[here], board.first_attacker[goal] = board.first_attacker[goal], here
            board.route[here] = BY_LAND if verb == MOVE else STRANDED
            board.movers[movers] = here
            movers += 1
        elif verb != HOLD:
            board.helpers[helpers] = here
            helpers += 1
            any_convoy |= verb == CONVOY
    if any_convoy:
        _settle_convoys(board, plan, movers, helpers)
    for at in range(helpers):
        here = board.helpers[at]
        if _supports(board, plan, here, False):
            target = board.backed[here] = target_of(plan[here])
            board.strength[target] += 1
            board.backers[target] += 1 << 8 * board.power[here]
    _settle_moves(board, movers)
    for at in range(movers):
        here = board.movers[at]
        goal = board.goal[here]
        if board.winner[goal] == here:
            board.after[here] = node_of(plan[here])
            if board.power[goal] != NOBODY and board.winner[board.goal[goal]] != goal:
                board.after[goal] = NO_NODE


@compiled
def _settle_moves(board: Board, movers: int) -> None:
    followers = 0
    for at in range(movers):
        here = board.movers[at]
        goal = board.goal[here]
        if board.route[here] > BY_SEA:
            continue
        occupied = board.power[goal] != NOBODY
        head_to_head = occupied and board.goal[goal] == here and board.route[here] == board.route[goal] == BY_LAND
        if not (head_to_head or (occupied and board.goal[goal] == goal)):
            board.followers[followers] = here
            followers += 1
        elif _dislodges(board, here, board.strength[goal]):
            board.winner[goal], backed = here, board.backed[goal]
            if head_to_head:
                board.route[goal] = BEATEN
            elif backed != NOWHERE:
                board.strength[backed] -= 1
                board.backers[backed] -= 1 << 8 * board.power[goal]
    for at in range(followers):
        here = board.followers[at]
        if board.strength[here] > _strongest_rival(board, here):
            board.winner[board.goal[here]] = here
    for at in range(movers):
        here = board.movers[at]
        if board.winner[board.goal[here]] != here:
            _hold_up(board, here)


@compiled
def _hold_up(board: Board, stuck: int) -> None:
    """Strike out the line of moves behind a unit that failed to leave. Each such unit defends alone."""
    for _ in range(NOWHERE):
        behind = board.winner[stuck]
        if behind == NOWHERE or _dislodges(board, behind, 1):
            return
        board.winner[stuck], stuck = NOWHERE, behind


@compiled
def _strongest_rival(board: Board, mover: int) -> int:
    strongest, rival = 0, board.first_attacker[board.goal[mover]]
    while rival != NOWHERE:
        if rival != mover and board.route[rival] <= BY_SEA:
            strongest = max(strongest, board.strength[rival])
        rival = board.next_attacker[rival]
    return strongest


@compiled
def _dislodges(board: Board, mover: int, defence: int) -> bool:
    """No power dislodges its own unit, or helps another to."""
    defender = board.power[board.goal[mover]]
    attack = board.strength[mover] - (board.backers[mover] >> 8 * defender & 0xFF)
    return bool(attack > defence and defender != board.power[mover] and attack > _strongest_rival(board, mover))


@compiled
def _supports(board: Board, plan: Plan, helper: int, doubt_cuts: bool) -> bool:
    """Whether a unit gives a support that fits its target's order, and that no attack cuts."""
    order = plan[helper]
    target, goal = target_of(order), goal_of(order)
    if verb_of(order) != SUPPORT or board.goal[target] != goal:
        return False
    if node_of(order) != NO_NODE and node_of(order) != node_of(plan[target]):
        return False
    attacker = board.first_attacker[helper]
    while attacker != NOWHERE:
        arrives = board.route[attacker] <= (IN_DOUBT if doubt_cuts else BY_SEA)
        if arrives and attacker != goal and board.power[attacker] != board.power[helper]:
            return False
        attacker = board.next_attacker[attacker]
    return True


@compiled
def _settle_convoys(board: Board, plan: Plan, movers: int, helpers: int) -> None:
    for at in range(movers):
        board.carriers[board.movers[at]] = 0
    for at in range(helpers):
        fleet = board.helpers[at]
        army = target_of(plan[fleet])
        if verb_of(plan[fleet]) == CONVOY and board.goal[army] == goal_of(plan[fleet]):
            board.carriers[army] |= SEA[fleet]
            if verb_of(plan[army]) == SAIL or board.power[army] == board.power[fleet]:
                board.route[army] = IN_DOUBT
    while True:
        doubtful = settled = 0
        for at in range(movers):
            army = board.movers[at]
            if board.route[army] == IN_DOUBT:
                if _has_passage(board, plan, helpers, army, True):
                    board.route[army] = BY_SEA
                elif not _has_passage(board, plan, helpers, army, False):
                    board.route[army] = STRANDED
                doubtful += 1
                settled += board.route[army] != IN_DOUBT
        if settled == doubtful:
            return
        if not settled:
            _strand_the_paradox(board, plan, movers)


@compiled
def _strand_the_paradox(board: Board, plan: Plan, movers: int) -> None:
    """The Szykman rule: the convoys that wait on each other fail. Each lands on a support at a convoying fleet."""
    seas = 0
    for at in range(movers):
        if board.route[board.movers[at]] == IN_DOUBT:
            seas |= board.carriers[board.movers[at]]
    for at in range(movers):
        army = board.movers[at]
        shore = board.goal[army]
        is_manned = board.route[army] == IN_DOUBT and board.power[shore] != NOBODY
        if is_manned and verb_of(plan[shore]) == SUPPORT and SEA[goal_of(plan[shore])] & seas:
            board.route[army] = STRANDED


@compiled
def _has_passage(board: Board, plan: Plan, helpers: int, army: int, at_worst: bool) -> bool:
    """Whether a chain of the army's carriers survives, if the convoys in doubt go worst for it, or else best."""
    afloat = 0
    for bit in range(len(SEA_PROVINCE)):
        if board.carriers[army] >> bit & 1 and not _falls(board, plan, helpers, SEA_PROVINCE[bit], at_worst):
            afloat |= 1 << bit
    reached, before = afloat & SEAS_BESIDE[army], 0
    while reached != before:
        before = reached
        for bit in range(len(SEA_PROVINCE)):
            if reached >> bit & 1:
                reached |= afloat & SEAS_BESIDE[SEA_PROVINCE[bit]]
    return bool(reached & SEAS_BESIDE[board.goal[army]])


@compiled
def _falls(board: Board, plan: Plan, helpers: int, fleet: int, at_worst: bool) -> bool:
    attacker = board.first_attacker[fleet]
    while attacker != NOWHERE:
        if board.power[attacker] != board.power[fleet]:
            opposition, rival = _force(board, plan, helpers, fleet, NOBODY, at_worst), board.first_attacker[fleet]
            while rival != NOWHERE:
                if rival != attacker:
                    opposition = max(opposition, _force(board, plan, helpers, rival, NOBODY, at_worst))
                rival = board.next_attacker[rival]
            if _force(board, plan, helpers, attacker, board.power[fleet], not at_worst) > opposition:
                return True
        attacker = board.next_attacker[attacker]
    return False


@compiled
def _force(board: Board, plan: Plan, helpers: int, unit: int, without: int, doubt_cuts: bool) -> int:
    """A unit's strength, with no help from the power `without`."""
    force = 1
    for at in range(helpers):
        helper = board.helpers[at]
        if target_of(plan[helper]) == unit and board.power[helper] != without:
            force += _supports(board, plan, helper, doubt_cuts)
    return force


@compiled
def is_refuge(board: Board, dislodged: int, province: int) -> bool:
    """Whether a dislodged unit may retreat to a province that it borders."""
    if board.power[province] != NOBODY and board.winner[board.goal[province]] != province:
        return False
    if board.winner[province] != NOWHERE or (province == board.winner[dislodged] and board.route[province] == BY_LAND):
        return False
    attacker = board.first_attacker[province]
    while attacker != NOWHERE and board.route[attacker] > BY_SEA:
        attacker = board.next_attacker[attacker]
    return bool(attacker == NOWHERE)


@compiled
def retreat(board: Board) -> None:
    """Retreat each dislodged unit by a rule of thumb: to a centre that it can take, one of its own, or anywhere."""
    for at in range(board.first[POWERS]):
        here = board.units[at]
        if board.after[here] != NO_NODE:
            continue
        best = 0
        for step in range(STEP_COUNT[board.node[here]]):
            node = STEPS[board.node[here], step]
            appeal = 1 + (PROVINCE[node] < CENTERS) + (AT[node, 0] & ~board.owned[board.power[here]] != 0)
            if appeal > best and is_refuge(board, here, PROVINCE[node]):
                best, board.after[here] = appeal, node
        if best:
            board.winner[PROVINCE[board.after[here]]] = here
