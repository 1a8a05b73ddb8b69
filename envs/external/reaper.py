"""A program that ends a run's harnesses once the run is gone, even if that was killed with no warning.

Its input has a line with a process group's id for each harness that starts, and the negative for each that has ended.
It imports nothing of ours, so that it starts at once.
"""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    groups: set[int] = set()
    for group in map(int, sys.stdin):
        (groups.add if group > 0 else groups.discard)(abs(group))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
