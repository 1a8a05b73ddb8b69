"""A worker: jobs come in on stdin, and their answers go out on stdout, until either closes or the parent ends."""

import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import suppress

from envs.papersseum.extra import require_engine
from envs.papersseum.position import Opening, Period, Played
from proxy.errors import SetupError


def _answer(job: Opening | Period) -> Played | Exception:
    try:
        require_engine()
        from envs.papersseum.engine import jobs, shortcuts

        shortcuts.install()
        return jobs.open_position(job) if isinstance(job, Opening) else jobs.play_period(job)
    except SetupError as error:
        return error
    except Exception:  # It is raised again in the process that asked.
        return RuntimeError(f"The papersseum engine failed:\n{traceback.format_exc()}")


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


# A thread of its own, since in the middle of a job nothing would see stdin close.
threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), os.fdopen(os.dup(1), "wb") as answers:
    # Whatever an import prints must stay out of the answers.
    os.dup2(2, 1)
    while True:
        pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers)
        answers.flush()
