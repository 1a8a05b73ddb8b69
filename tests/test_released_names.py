"""Every name, flag and shipped config that a release has had still exists. The list only ever grows."""

import os
from importlib import import_module

import envs
import turnhall
from envs.cli.main import _parser
from envs.core.shipped import GAMES, shipped_configs
from tests.support.shared import ROOT

RELEASED = ROOT / "tests" / "stored" / "released_names.txt"


def names_today():
    yield from (f"{package.__name__}.{name}" for package in (envs, turnhall) for name in package.__all__)
    for game in GAMES:
        yield from (f"{game} --config {name}" for name in shipped_configs(game))
        spec = import_module(f"envs.{game}.spec").SPEC
        yield from (f"{game} bot {name}" for name in spec.bots)
        commands = _parser(spec, game)[1]
        settings = commands["serve"]._option_string_actions.keys()
        yield from (f"{game} {flag}" for flag in settings)
        for name, command in commands.items():
            yield f"{game} {name}"
            yield from (f"{game} {name} {flag}" for flag in command._option_string_actions.keys() - settings)


def test_nothing_that_was_released_is_gone():
    released, today = set(RELEASED.read_text().splitlines()), set(names_today())
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        RELEASED.write_text("".join(f"{name}\n" for name in sorted(released | today)))
    assert len(released) > 500 and released - today == set()
