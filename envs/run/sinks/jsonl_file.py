"""The file that groups or examples go to."""

import itertools
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from envs.core.disk import append_whole, writing
from envs.run.play.record_store import make_folder
from proxy.errors import SetupError

log = logging.getLogger(__name__)


class JsonlFile:
    """A new JSONL file to append to."""

    def __init__(self, wanted: Path, contents: str, *, is_main: bool = True) -> None:
        """Create the file. An existing one is never overwritten: the name gets _1, _2 and so on, as in Atropos."""
        self._is_main = is_main
        if wanted.is_dir():
            raise SetupError(f"data_path_to_save_groups: {wanted} is a folder. Name a file in it.")
        make_folder(wanted.parent, "data_path_to_save_groups")
        for number in itertools.count():
            self.path = wanted.with_stem(f"{wanted.stem}_{number}") if number else wanted
            try:
                self.path.touch(exist_ok=False)
                break
            except FileExistsError:
                continue
            except OSError as error:
                raise SetupError(
                    f"Cannot write {self.path}: {error.strerror}. Change data_path_to_save_groups."
                ) from None
        log.info("%s%s go to %s.", f"{wanted} exists and is left as it is. " if number else "", contents, self.path)

    def append(self, items: Iterable[bytes]) -> None:
        with writing(self.path, is_main=self._is_main):
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                log.warning("%s was deleted, and begins anew.", self.path)
            append_whole(self.path, b"".join(item + b"\n" for item in items), os.O_CREAT)
