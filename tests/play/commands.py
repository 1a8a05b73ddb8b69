"""`play` as a process of its own, and its routes as the page calls them."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from examples import kuhn_poker

KUHN = [kuhn_poker.__file__]
DIPLOMACY = ["-m", "envs.diplomacy"]
QUIET = ["--env.opponent_models", "hold"]
NO_ORDERS = "<orders></orders>"
FRANCE_HOLDS = "<orders>\nA PAR H\nA MAR H\nF BRE H\n</orders>"


def england_is(model):
    """Flags that seat a fake endpoint as England, among bots that hold."""
    return "--env.opponent_models", f"hold,openai:{model.model}@{model.url}#hush-key,hold,hold,hold,hold"


def command(game, *flags):
    return [sys.executable, *game, "play", "--port", "0", *map(str, flags)]


def refusal_of(game, *flags):
    """What a `play` that cannot start says."""
    result = subprocess.run(command(game, *flags), capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


class Play:
    def __init__(self, game, *flags):
        self._command = command(game, *flags)
        self.port = None

    def start(self):
        """A second start takes the same port."""
        same_port = ["--port", str(self.port)] if self.port else []
        with Path("play.log").open("a") as log:
            self.process = subprocess.Popen([*self._command, *same_port], stdout=subprocess.PIPE, stderr=log, text=True)
        address = re.search(r"http://\S+", self.process.stdout.readline())
        assert address, self.log
        self.url, self.port = address[0], urlsplit(address[0]).port
        return self

    def stop(self):
        self.process.kill()
        self.process.communicate()

    @property
    def log(self):
        return Path("play.log").read_text()

    def call(self, path, body=None, **headers):
        """The status and the text of the answer."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Content-Type": "application/json"} | headers)
        try:
            with urlopen(request, timeout=60) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def state_when(self, condition):
        version = ""
        while not condition(state := json.loads(self.call(f"state?after={version}")[1])):
            assert state["version"] != version, f"the match stands still, {state['status']}\n{self.log}"
            version = state["version"]
        return state

    def asked(self):
        """The state, once the person has a move to make or will have none."""
        return self.state_when(lambda state: state["status"] != "waiting")

    def reply_to(self, state, reply, **more):
        """The body that posts a reply to a state's question."""
        return {"tab": "one", "match_id": state["match_id"], "turn": state["question"]["turn"], "reply": reply} | more

    def answer(self, reply):
        """Play the next move, and give the state that asked for it."""
        state = self.asked()
        status, text = self.call("answer", self.reply_to(state, reply, accept_defaults=True))
        assert status == 200, text
        return state
