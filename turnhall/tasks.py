"""Task files, for trainers that read their prompts from a file: the command that writes one, and the play of a line.

A line names its game and config, so a trainer needs no setting for either, and one run may mix games.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from turnhall import Arena, Episode, Row, SetupError

AGENT_NAME = "turnhall"
# A row with nothing to train, for where a trainer needs one: in place of a match that has none, or to fill a batch.
FILLER = Row([0, 0], [0, 0], [0.0, 0.0])

_arenas: dict[tuple[str, str | None], Arena] = {}


async def arena_for(metadata: Any, tokenizer: Any, **options: Any) -> Arena:
    """This process's arena for a line's `metadata`. It stays open, since a trainer never says when it is done."""
    if not (isinstance(metadata, Mapping) and {"game", "config", "task"} <= metadata.keys()):
        raise SetupError("This prompt has no task in its metadata. Write the file with: python -m turnhall.tasks")
    key = (metadata["game"], metadata["config"] or None)
    if key not in _arenas:
        _arenas[key] = Arena(*key, tokenizer, **options)
    return await _arenas[key].open()


async def close_arenas() -> None:
    while _arenas:
        await _arenas.popitem()[1].aclose()


def check_allowed(allowed: Mapping[str, Sequence[object]], value_of: Callable[[str], object]) -> None:
    """Refuse a trainer's setting that has none of its allowed values."""
    for name, values in allowed.items():
        if (value := value_of(name)) not in values:
            fix = "Take it out" if values[0] is None else f"Set it to {values[0]}"
            raise SetupError(f"A game cannot be trained rightly where {name} is {value}. {fix}.")


def reward_failed(episode: Episode) -> bool:
    """Whether the reward failed. Then drop the whole group: a judge that fails on some play would bias the rest."""
    return bool(episode.record.end and episode.record.end.reward_failed)


async def lines(game: str, config: str | None, numbers: range, check: Callable[[Arena], None]) -> list[dict[str, Any]]:
    if config and (path := Path(config).expanduser()).is_file():
        config = str(path.resolve())  # A trainer's workers may start in another folder.
    async with Arena(game, config) as arena:
        check(arena)
        return [
            {
                # Trainers want a prompt, and log it. No model sees it.
                "prompt": [{"role": "user", "content": f"{game}, task {number}"}],
                "data_source": game,
                "agent_name": AGENT_NAME,
                "metadata": {"game": game, "config": config or "", "task": arena.task(number)},
            }
            for number in numbers
        ]


def main(argv: Sequence[str] | None = None, check: Callable[[Arena], None] = Arena.check_tasks_suffice) -> None:
    parser = argparse.ArgumentParser(description="Write a game's tasks for verl or slime: a line for each group.")
    parser.add_argument("game", help="a game's name, or my_module:SPEC")
    parser.add_argument("file", type=Path, help="the .jsonl file to write")
    parser.add_argument("--config", help="a file, which the trainer's nodes must have too, or a shipped config's name")
    parser.add_argument("--count", type=int, default=1000, help="how many tasks (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first one's number; keep a validation file's apart")
    args = parser.parse_args(argv)
    if args.file.suffix != ".jsonl":
        parser.error("trainers tell a format by its suffix, so end the file's name with .jsonl")
    if args.count < 1 or args.first < 0:
        parser.error("give a --count from 1 and a --first from 0")
    try:
        found = asyncio.run(lines(args.game, args.config, range(args.first, args.first + args.count), check))
        args.file.parent.mkdir(parents=True, exist_ok=True)
        args.file.write_text("".join(json.dumps(line) + "\n" for line in found))
    except (SetupError, OSError) as error:
        sys.exit(str(error))
    print(f"Wrote {len(found)} tasks to {args.file}.")


if __name__ == "__main__":
    main()
