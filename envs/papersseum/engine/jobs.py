"""The two things that a game asks of the engine."""

import pickle

from envs.papersseum.actions import Route
from envs.papersseum.arena import SEATS, Cell
from envs.papersseum.engine.pilots import Controller, PackageBot
from envs.papersseum.engine.simulation import Simulation
from envs.papersseum.engine.survey import survey
from envs.papersseum.position import Event, Opening, Period, Played, pack


def open_position(job: Opening) -> Played:
    """Starts a simulation from the job's seed, and replays the job's turns on it."""
    simulation = Simulation(job.seed)
    for turns in zip(*job.turns, strict=True):
        simulation.step([int(turn) for turn in turns])
    return Played(pickle.dumps(simulation), survey(simulation, job.next_steps))


def play_period(job: Period) -> Played:
    """Plays from one decision to the next, with each seat steered as the job says."""
    simulation: Simulation = pickle.loads(job.simulation)
    state = simulation.state
    pilots = {seat: _pilot(seat, job, simulation.seed) for seat in SEATS}
    players = dict(zip(SEATS, state.players, strict=True))
    paths = {seat: [[(own.r, own.c)]] if own.alive else [] for seat, own in players.items()}
    log, events = [], []
    for _ in range(job.steps):
        log.append([pilot.turn(state) for pilot in pilots.values()])
        for seat, pilot in pilots.items():
            if isinstance(pilot, Controller) and pilot.turned_back:
                events.append(Event(simulation.second, seat, "turned_back", (players[seat].r, players[seat].c)))
        for event in simulation.step(log[-1]):
            events.append(event)
            if event.kind == "returned":
                paths[event.seat].append([event.cell])
        for seat, own in players.items():
            if paths[seat]:
                _extend(paths[seat][-1], (own.r, own.c))
    return Played(
        pickle.dumps(simulation),
        survey(simulation, job.next_steps),
        turns=tuple("".join(map(str, own)) for own in zip(*log, strict=True)),
        memories={seat: pilot.memory() for seat, pilot in pilots.items() if isinstance(pilot, PackageBot)},
        events=tuple(events),
        paths={seat: [pack(path) for path in own] for seat, own in paths.items()},
    )


def _pilot(seat: str, job: Period, seed: int) -> Controller | PackageBot:
    slot, steering = SEATS.index(seat), job.steering[seat]
    if isinstance(steering, Route):
        return Controller(slot, steering)
    return PackageBot(slot, steering.bot, seed, job.memories.get(seat))


def _extend(path: list[Cell], cell: Cell) -> None:
    """Adds a cell to a path, of which only the corners are kept."""
    if len(path) > 1 and any(path[-2][axis] == path[-1][axis] == cell[axis] for axis in (0, 1)):
        path[-1] = cell
    elif cell != path[-1]:
        path.append(cell)
