"""All that the server knows, in SQLite. Groups stay on disk as JSON, so memory does not grow with the queue."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from envs.rollout_server.mixing import Queued
from envs.rollout_server.wire import Environment, Trainer

FILE_NAME = "queue.sqlite3"
QUEUE_VERSION = 1
KEPT_BATCHES = 8
KEPT_RECEIPTS = 1_000_000
_APPLICATION_ID = int.from_bytes(b"THRQ")

# A group's `step` is that of its batch, and NULL while it is queued. Its JSON has a table of its own, since SQLite
# writes a whole row again to change one column.
_SCHEMA = f"""
BEGIN;
CREATE TABLE run (id INTEGER PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE groups (
    id INTEGER PRIMARY KEY, place INTEGER NOT NULL, environment INTEGER NOT NULL, env_id INTEGER, cohort_id TEXT,
    rows INTEGER NOT NULL, bytes INTEGER NOT NULL, posted_at REAL NOT NULL, posted_step INTEGER NOT NULL,
    step INTEGER, served_at REAL
);
CREATE INDEX in_line ON groups (step, environment, place);
CREATE INDEX by_cohort ON groups (cohort_id, step);
CREATE TABLE bodies (id INTEGER PRIMARY KEY REFERENCES groups ON DELETE CASCADE, json BLOB NOT NULL);
CREATE TABLE receipts (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, checksum INTEGER NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {QUEUE_VERSION};
COMMIT;
"""


class CannotStart(Exception):
    """The flags, or the stored queue, keep the server from starting. Its message names the cause and the fix."""


class Registration(Struct, frozen=True):
    """One process's registration. Its env_id is its index in the run's list."""

    asked: Environment
    connected: bool = True


class Run(Struct, frozen=True):
    """A training run, less its groups. A reset, or a start with no stored queue, begins one with a new id."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    trainer: Trainer | None = None
    # Whether the trainer has asked for a batch.
    started: bool = False
    step: int = 0
    registrations: tuple[Registration, ...] = ()


class Posted(NamedTuple):
    """A group that has passed the checks."""

    environment: int
    env_id: int | None
    cohort_id: str | None
    rows: int
    json: bytes


class Tally(NamedTuple):
    """What is queued of one registration's groups."""

    environment: int
    env_id: int | None
    groups: int
    rows: int
    bytes: int
    largest_group: int
    oldest_at: float


class Served(NamedTuple):
    """One environment's part of a batch, and how long its groups had been queued."""

    step: int
    environment: int
    rows: int
    mean_age_seconds: float
    max_age_seconds: float
    max_age_steps: int


class Store:
    """The run and its groups. Each method that writes is one transaction, and is on disk when it returns."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder it is a temporary file, which goes when the process does."""
        path = folder and folder / FILE_NAME
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or "", timeout=1)
            self._prepare(path)
            stored = self._db.execute("SELECT json FROM run").fetchone()
            self.run = msgspec.json.decode(stored[0], type=Run) if stored else Run()
            self._tallies: list[Tally] | None = None
            self.save(self.run)
        except OSError as error:
            raise CannotStart(f"Cannot make the folder {folder}: {error.strerror}. Give --dir another.") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise CannotStart(
                    f"Another rollout server is using {folder}. Stop it, or give --dir another."
                ) from None
            raise CannotStart(
                f"Cannot open {path or 'a temporary queue'}: {error}. Give --dir another folder."
            ) from None

    def close(self) -> None:
        self._db.close()

    def save(self, run: Run) -> None:
        with self._transaction(run):
            self._db.execute("DELETE FROM groups WHERE step > ?", (run.step,))

    def reset(self) -> None:
        with self._transaction(Run()):
            self._db.execute("DELETE FROM groups")
            self._db.execute("DELETE FROM receipts")

    def add(self, groups: Sequence[Posted], now: float, receipt: tuple[str, int] | None) -> None:
        """Queue groups, and keep their post's key and checksum."""
        with self._transaction():
            for group in groups:
                (number,) = self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM groups").fetchone()
                (place,) = self._db.execute(
                    "SELECT place FROM groups INDEXED BY by_cohort "
                    "WHERE cohort_id = ? AND step IS NULL AND environment = ? LIMIT 1",
                    (group.cohort_id, group.environment),
                ).fetchone() or (number,)
                self._db.execute(
                    "INSERT INTO groups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                    (number, place, *group[:4], len(group.json), now, self.run.step),
                )
                self._db.execute("INSERT INTO bodies VALUES (?, ?)", (number, group.json))
            if receipt:
                newest = self._db.execute("INSERT INTO receipts (key, checksum) VALUES (?, ?)", receipt).lastrowid
                self._db.execute("DELETE FROM receipts WHERE id <= ? - ?", (newest, KEPT_RECEIPTS))

    def serve(self, ids: Sequence[int], now: float) -> None:
        """Take groups off the queue as the next step's batch."""
        step = self.run.step + 1
        with self._transaction(msgspec.structs.replace(self.run, step=step)):
            self._db.execute("DELETE FROM groups WHERE step <= ?", (step - KEPT_BATCHES,))
            self._db.executemany(
                "UPDATE groups SET step = ?, served_at = ? WHERE id = ?", [(step, now, number) for number in ids]
            )

    def checksum_of(self, key: str) -> int | None:
        """The checksum of the post that had this key, if one had."""
        found = self._db.execute("SELECT checksum FROM receipts WHERE key = ?", (key,)).fetchone()
        return found and int(found[0])

    def queued(self, environment: int) -> Iterator[Queued]:
        rows = self._db.execute(
            "SELECT place, id, environment, rows, posted_step FROM groups WHERE step IS NULL AND environment = ? "
            "ORDER BY place, id",
            (environment,),
        )
        return map(Queued._make, rows)

    def tallies(self) -> list[Tally]:
        if self._tallies is None:
            rows = self._db.execute(
                "SELECT environment, env_id, count(*), sum(rows), sum(bytes), max(rows), min(posted_at) FROM groups "
                "WHERE step IS NULL GROUP BY env_id"
            )
            self._tallies = [*map(Tally._make, rows)]
        return self._tallies

    def batch(self, step: int) -> list[int]:
        """The ids of a batch that was served. Empty if it is no longer kept."""
        rows = self._db.execute("SELECT id FROM groups WHERE step = ? ORDER BY place, id", (step,))
        return [number for (number,) in rows]

    def served(self) -> list[Served]:
        rows = self._db.execute(
            "SELECT step, environment, sum(rows), avg(served_at - posted_at), max(served_at - posted_at), "
            "max(step - 1 - posted_step) FROM groups WHERE step IS NOT NULL GROUP BY step, environment"
        )
        return [*map(Served._make, rows)]

    def body(self, number: int) -> bytes:
        return bytes(self._db.execute("SELECT json FROM bodies WHERE id = ?", (number,)).fetchone()[0])

    def newest_body(self) -> bytes | None:
        found = self._db.execute("SELECT json FROM bodies ORDER BY id DESC LIMIT 1").fetchone()
        return found and bytes(found[0])

    @contextmanager
    def _transaction(self, run: Run | None = None) -> Iterator[None]:
        self._tallies = None
        with self._db:
            yield
            if run:
                self._db.execute("REPLACE INTO run VALUES (1, ?)", (msgspec.json.encode(run),))
        self.run = run or self.run

    def _prepare(self, path: Path | None) -> None:
        def pragma(text: str) -> int:
            return (self._db.execute(f"PRAGMA {text}").fetchone() or (0,))[0]

        # The lock keeps out a second server, and lets the write-ahead log work without shared memory.
        pragma("locking_mode = EXCLUSIVE")
        is_new = not pragma("schema_version")
        if not is_new and pragma("application_id") != _APPLICATION_ID:
            raise CannotStart(f"{path} is not a queue of Turnhall's. Give --dir another folder.")
        if (version := pragma("user_version")) > QUEUE_VERSION:
            raise CannotStart(f"{path} has format version {version}, and this reads {QUEUE_VERSION}. Upgrade turnhall.")
        for setting in ("page_size = 16384", "journal_mode = WAL", "secure_delete = OFF", "foreign_keys = ON"):
            pragma(setting)
        pragma(f"synchronous = {'FULL' if path else 'OFF'}")
        if is_new:
            self._db.executescript(_SCHEMA)
