"""Loopback servers that speak hearts-gym's protocol to one client, each on a thread of its own."""

import json
import random
import socket
import threading
import time
import zlib
from contextlib import suppress

import pyspiel

RULES = {"pass_cards": False, "qs_breaks_hearts": False, "no_pts_on_first_trick": False}
METADATA = {
    "player_index": 0,
    "num_players": 4,
    "deck_size": 52,
    "mask_actions": True,
    "max_num_games": 2,
    "num_parallel_games": 2,
}


def frame(message):
    return raw_frame(zlib.compress(json.dumps(message).encode()))


def raw_frame(body):
    return b"%d;%s" % (len(body), body)


class Loopback:
    """Runs `script(self)` on the first connection, and then closes it. `heard` is each message of the client's."""

    def __init__(self, script, port=0):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.settimeout(300)
        self.port = self._listener.getsockname()[1]
        self.heard = []
        # The most seconds that an acknowledgement took.
        self.slowest_ack = 0.0
        self._thread = threading.Thread(target=self._serve, args=(script,), daemon=True)
        self._thread.start()

    def _serve(self, script):
        with suppress(OSError, EOFError), self._listener, self._listener.accept()[0] as self.socket:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.hear()
            script(self)

    def join(self):
        self._thread.join(60)

    def _read(self, count):
        if len(data := self.socket.recv(count, socket.MSG_WAITALL)) < count:
            raise EOFError
        return data

    def hear(self):
        message = self._read(1)
        if message == b"_":
            message += self._read(3)
        else:
            while not message.endswith(b";"):
                message += self._read(1)
            message += self._read(int(message[:-1]))
        self.heard.append(message)
        return message

    def ask(self, message):
        self.socket.sendall(frame(message))
        began = time.monotonic()
        if (answer := self.hear()) == b"__OK":
            self.slowest_ack = max(self.slowest_ack, time.monotonic() - began)
        return answer

    def keep_silent(self):
        while self.socket.recv(1024):
            pass


class Deal:
    """Cards are hearts-gym's numbers. The other seats play at random."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.state = pyspiel.load_game("hearts", RULES).new_initial_state()
        deck = self.rng.sample(range(52), 52)
        for action in (0, *map(self._action, deck)):
            self.state.apply_action(action)
        self.hands = [sorted(deck[seat::4]) for seat in range(4)]
        self.trick, self.piles = {}, {}
        self.play(0)

    @staticmethod
    def _action(card):
        return card % 13 * 4 + card // 13

    @property
    def legal(self):
        return sorted(action % 4 * 13 + action // 4 for action in self.state.legal_actions())

    @property
    def penalties(self):
        return [26 - round(value) for value in self.state.returns()]

    def play(self, card):
        seat = self.state.current_player()
        self.hands[seat].remove(card)
        self.trick[card] = seat
        self.state.apply_action(self._action(card))
        if len(self.trick) == 4:
            led = next(iter(self.trick)) // 13
            winner = self.trick[max(card for card in self.trick if card // 13 == led)]
            self.piles |= dict.fromkeys(self.trick, winner)
            self.trick = {}

    def observation(self, seat, masked):
        states = dict.fromkeys(self.hands[seat], 1)
        states |= {card: 2 + (other - seat) % 4 for card, other in self.trick.items()}
        states |= {card: 6 + (other - seat) % 4 for card, other in self.piles.items()}
        broken = any(card // 13 == 2 for card in (*self.trick, *self.piles))
        inner = {"cards": [states.get(card, 0) for card in range(52)], "leading_hearts_allowed": broken}
        legal = self.legal
        mask = [float(card in legal) for card in self.hands[seat]]
        return {str(seat): {"obs": inner, "action_mask": mask + [0.0] * (13 - len(mask))} if masked else inner}


class Dealer:
    """A script that plays whole rounds. `before(server, round, tick)` may break in, and ends it by returning true."""

    def __init__(self, rounds=1, before=lambda server, round_number, tick: False, **metadata):
        self.metadata = METADATA | metadata
        self.metadata = self.metadata | {"max_num_games": rounds * self.metadata["num_parallel_games"]} | metadata
        self._rounds, self._before = rounds, before
        self._seat, self._masked = self.metadata["player_index"], self.metadata["mask_actions"]
        self.penalties, self.illegal, self.slowest = [], 0, 0.0

    def __call__(self, server):
        for message in ("Welcome.", self.metadata, "The table is ready."):
            server.ask(message)
        at_once, own = self.metadata["num_parallel_games"], str(self._seat)
        for number in range(self._rounds):
            deals = [Deal(number * at_once + index) for index in range(at_once)]
            for tick in range(52):
                if self._before(server, number, tick):
                    return
                if tick < 51:
                    self._tick(server, deals, first=tick == 0)
            self.penalties += [deal.penalties for deal in deals]
            infos = [{own: {"final_penalties": deal.penalties}} for deal in deals]
            server.ask([[*self._entry(i, deal), {own: 1}, {"__all__": True}, infos[i]] for i, deal in enumerate(deals)])
            server.ask(f"Round {number + 1} is over.")

    def _entry(self, index, deal):
        return [index, deal.observation(self._seat, self._masked)]

    def _tick(self, server, deals, first):
        ours = [index for index, deal in enumerate(deals) if deal.state.current_player() == self._seat]
        rest = [] if first else [{}, {"__all__": False}, {}]
        entries = [self._entry(index, deals[index]) + rest for index in ours]
        began = time.monotonic()
        answer = server.ask(entries).partition(b";")[2]
        self.slowest = max(self.slowest, time.monotonic() - began)
        positions = dict(zip(ours, map(int, filter(None, answer.split(b","))), strict=True))
        for index, deal in enumerate(deals):
            card = deal.hands[self._seat][positions[index]] if index in ours else deal.rng.choice(deal.legal)
            self.illegal += card not in deal.legal
            deal.play(card if card in deal.legal else deal.legal[0])
