"""The command line of a game. What is slow to import waits until a command needs it."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from envs.cli.flags import add_config_flags, read_flags, refuse_unknown
from envs.cli.signals import INTERRUPTED, run_until_signal
from envs.core.config.names import EVERY_CHECKPOINT
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.config.source import ConfigSource
from envs.core.shipped import config_path
from envs.core.spec import GameSpec
from envs.run.monitor.console import log_to_console, printable
from proxy.errors import SetupError

_COMMANDS = {
    "serve": "Play cohorts, and send their groups to an Atropos rollout server for a trainer.",
    "process": "Play total_steps cohorts, and write their groups, or a bot's play to imitate, to a JSONL file.",
    "evaluate": "Play a fixed schedule of matches, and report the results with intervals. Run it again to resume.",
    "tournament": "Have models, checkpoints and bots play one another, and rate them. Run it again to resume.",
    "checkpoints": "Evaluate a list of models, or every step_N adapter, and give one table and one curve.",
    "play": "Play a match yourself, in a browser, against bots or models. Run it again to go on with it.",
    "doctor": "Check the endpoints, the tokenizer and the rollout server before GPU hours are spent.",
    "prompt": "Print a decision as a model would get it. Needs no endpoint.",
}
PROCESS_DEFAULTS = {"ensure_scores_are_not_same": False, "include_messages": True}


def main(spec: GameSpec[Any], argv: Sequence[str] | None = None, prog: str | None = None) -> NoReturn:
    parser, commands = _parser(spec, prog or _as_invoked())
    words = sys.argv[1:] if argv is None else argv
    if words and words[0].startswith("--") and words[0] != "--help":
        parser.error("the command comes first, before any flag")  # argparse would quote the flag's value.
    if words and words[0] == "play" and "play" not in commands:
        parser.error(f"`play` has no seat for you here: in {spec.name}, another program runs the matches")
    arguments, unknown = parser.parse_known_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log_to_console()
    try:
        refuse_unknown(unknown, commands[arguments.command])
        status = (_run if arguments.command in (*_COMMANDS, *spec.commands) else _run_on_files)(spec, arguments)
    except SetupError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        status = INTERRUPTED
    except OSError as error:  # A full disk, say.
        print(f"error: {error}", file=sys.stderr)
        status = 1
    sys.exit(status)


def _as_invoked() -> str:
    module = sys.modules["__main__"].__spec__
    return f"python -m {module.name.removesuffix('.__main__')}" if module else f"python {sys.argv[0]}"


def _parser(spec: GameSpec[Any], prog: str) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog=prog,
        description=spec.summary,
        epilog=f"COMMAND --help lists every setting. Bots: {', '.join(spec.bots) or 'none'}.",
        allow_abbrev=False,
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {}
    summaries = {
        name: summary for name, summary in _COMMANDS.items() if not (spec.driver and name in ("prompt", "play"))
    }
    for name, summary in (summaries | {name: own.summary for name, own in spec.commands.items()}).items():
        usage = f"{prog} {name} [--config FILE] [--env.KEY X ...] [--openai.KEY X ...]"
        commands[name] = subparsers.add_parser(name, help=summary, description=summary, usage=usage, allow_abbrev=False)
    if prompt := commands.get("prompt"):
        prompt.add_argument("--seat", help=f"The {spec.seat_noun} that is asked. Unset: the trained one.")
        prompt.add_argument("--turn", help="The turn to show, by the game's name for it; bots play up to it.")
        prompt.add_argument("--tokens", action="store_true", help="Apply the chat template, and count the tokens.")
    if "play" in commands and "play" not in spec.commands:
        play = commands["play"]
        play.add_argument("--seat", help=f"Your {spec.seat_noun}. Unset: the trained one.")
        play.add_argument("--new", action="store_true", help="Begin a new match, though one is unfinished.")
        play.add_argument("--port", type=int, default=8765, help="On loopback (default: 8765); 0 for any that is free.")
        play.add_argument("--no-browser", action="store_true", help="Only print the page's address.")
    for name, own in spec.commands.items():
        own.add_options(commands[name])
    for command in commands.values():
        add_config_flags(command, spec)
    _add_file_commands(subparsers, spec)
    return parser, dict(subparsers.choices)


def _add_file_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]", spec: GameSpec[Any]) -> None:
    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    compare = add("compare", "Say whether each evaluation is better than the first, on the matches that they share.")
    compare.add_argument("first", type=Path, metavar="DIR")
    compare.add_argument("others", type=Path, metavar="DIR", nargs="+")
    replay = add("replay", "Turn records into pages that open offline.")
    replay.add_argument("path", type=Path, metavar="PATH", help="A record or a saved game, or a folder of them.")
    replay.add_argument("--out", type=Path, metavar="DIR", required=True, help="Where the pages go.")
    if spec.export:
        export = add("export", "Write a record as a saved game for other tools.")
        export.add_argument("path", type=Path, metavar="RECORD")
        export.add_argument("--out", type=Path, metavar="FILE", required=True, help="A new file.")


def _run_on_files(spec: GameSpec[Any], arguments: argparse.Namespace) -> int:
    if arguments.command == "compare":
        from envs.cli.compare import compare_folders

        compare_folders(spec, [arguments.first, *arguments.others])
    elif arguments.command == "replay":
        from envs.viewer.pages import write_pages

        page = write_pages(
            arguments.path, arguments.out, game=spec.name, drawing=spec.drawing, import_saved=spec.import_saved
        )
        print(f"Open {page.resolve().as_uri()}")
    else:
        from envs.cli.export import export

        export(spec, arguments.path, arguments.out)
    return 0


def _refuse_a_missing_endpoint(spec: GameSpec[Any], config: Config[EnvConfig], command: str) -> None:
    """This comes before the game's engine is prepared, since that may take minutes to install."""
    from envs.run.models.checkpoints import checkpoints_among
    from envs.run.models.model_set import endpoints_of

    players = {
        "tournament": config.env.entrants or (),
        "checkpoints": config.env.checkpoints or (EVERY_CHECKPOINT,),
        "play": config.env.opponent_models or (),
    }.get(command, (POLICY,))
    checkpoints_among(config, players, spec.bots)
    endpoints_of(config, players)


def _run(spec: GameSpec[Any], arguments: argparse.Namespace) -> int:
    defaults = PROCESS_DEFAULTS if arguments.command == "process" else {}
    path = None if arguments.config is None else config_path(spec.name, arguments.config)
    source = ConfigSource(spec, path, read_flags(arguments), defaults)
    loaded = source.load()
    if arguments.command not in (*spec.commands, "prompt"):
        _refuse_a_missing_endpoint(spec, loaded.config, arguments.command)
    if arguments.command not in spec.commands or spec.commands[arguments.command].needs_engine:
        spec.prepare(for_game(loaded.config.env))
    if arguments.command in spec.commands:
        return run_until_signal(spec.commands[arguments.command].run(spec, loaded.config, arguments))
    if arguments.command == "prompt":
        from envs.cli.show_prompt import show_prompt

        return run_until_signal(show_prompt(spec, loaded.config, arguments.seat, arguments.turn, arguments.tokens))
    if arguments.command in ("evaluate", "tournament", "checkpoints", "doctor"):
        command = getattr(importlib.import_module(f"envs.cli.{arguments.command}"), arguments.command)
        return run_until_signal(command(spec, loaded.config))
    if arguments.command == "play":
        from envs.cli.play import play

        return run_until_signal(play(spec, loaded.config, arguments), if_stopped=0)
    if arguments.command == "process":
        from envs.run.train.process import process

        return run_until_signal(process(loaded), if_stopped=0)
    from envs.run.train.serve import serve

    return run_until_signal(serve(loaded), if_stopped=0)
