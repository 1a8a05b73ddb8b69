"""A match's log: a JSON line for its setup, its start, each call, each step and its end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    model_serializer,
)

from envs.core.game import Frame, Seat, Snapshot
from envs.core.replies import Rejection
from proxy.calls import Caller, Finish, Message, ToolCall
from proxy.errors import SetupError

RECORD_FORMAT = "turnhall.record"
RECORD_VERSION = 1
MAX_LINE_BYTES = 64 * 1024 * 1024


def too_new(version: int, newest: int) -> str:
    """What is said of anything that a later release stored."""
    return f"has format version {version}, and this release reads up to {newest}. Upgrade turnhall."


class Stored(BaseModel):
    """The base of what is saved as JSON.

    Unknown fields are ignored, so that a later release can add some without a new version.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Grown(Stored):
    """What has gained fields since its version's release. Unused, they are not written, so that lines stay as ever."""

    later_fields: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _less_the_unused(self, write: SerializerFunctionWrapHandler) -> Any:
        fields = write(self)
        for name in self.later_fields:
            if (value := getattr(self, name)) is None or value is False:
                fields.pop(name, None)
        return fields


class Setup(Grown):
    """A record's first line: all that decides a match but the models' sampling. It holds no secrets."""

    kind: Literal["setup"] = "setup"
    format: str = RECORD_FORMAT
    version: int = RECORD_VERSION
    game: str
    purpose: Literal["train", "eval"] = "train"
    match_id: str
    cohort_id: str
    cohort: int
    index: int
    attempt: int = 0
    seed: int
    policy_seats: tuple[Seat, ...]
    players: dict[Seat, str]
    lineup: str
    opponents: tuple[str, ...] = ()
    start: Snapshot | None = None
    horizon: int | None = None
    # Under `credit: value`: against how many draws of the others' actions its one decision is valued.
    draws: int | None = None
    config: dict[str, Any]
    prompts_hash: str

    later_fields = ("draws",)

    @property
    def scales_advantages(self) -> bool:
        """Values are not scaled: where they nearly tie, dividing by their spread would only add noise."""
        return not self.draws

    def seed_parts(self, seat: Seat, turn: int | str) -> tuple[int | str, ...]:
        """What a decision's chance is drawn from. Only the policy's differs between the matches of a cohort."""
        return (self.seed, seat, turn, *((self.index, self.attempt) if seat in self.policy_seats else ()))

    def caller(self, seat: Seat) -> Caller:
        """A seat as the maker of calls. Older cohorts go first."""
        return Caller(seat, self.cohort, self.purpose, self.match_id, trained=seat in self.policy_seats)

    def again(self) -> "Setup":
        """The second attempt, for a match that was void."""
        return self.model_copy(update={"attempt": 1, "match_id": f"{self.match_id}-again"})


class Start(Stored):
    """A record's line for the position in which its match begins."""

    kind: Literal["start"] = "start"
    frame: Frame


class Tokens(Stored):
    """What one call added to a row: the prompt ids that were new to it, then the sampled ids."""

    prompt_ids: list[int]
    ids: list[int]
    logprobs: list[float]


class Call(Grown):
    """A record's line for one call to a model: the prompt, the reply and what it cost."""

    kind: Literal["call"] = "call"
    turn: str
    seat: Seat
    model: str
    replica: str = ""
    seed: int
    retries: int = 0
    # Why those were needed, and how many of them a host's filter or a refusal caused.
    retry_causes: tuple[str, ...] = ()
    filtered: int = 0
    # Another match of the cohort made this call, and its cost stands there.
    shared: bool = False
    row: int = 0
    # The decision's own prompt, without the earlier turns of its row; `shed` fuller ones did not fit.
    messages: list[Message]
    shed: int = 0
    # How many of `messages`, from the end, are new where the call continues a row.
    added: int = 1
    reply: str
    thinking_opened: bool = False
    reasoning: str | None = None
    finish: Finish = "stop"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float = 0
    weight_versions: list[str] = Field(default_factory=list)
    # The ids and logprobs, for the policy's seats alone.
    tokens: Tokens | None = None
    # Where a harness offered tools: those, in a row's first call; and the calls that it was sent.
    tools: list[dict[str, Any]] | None = None
    tool_calls: list[ToolCall] | None = None
    malformed_tool_call: bool = False

    later_fields = ("tools", "tool_calls", "malformed_tool_call")

    @property
    def length(self) -> float:
        """The reply's tokens, thinking included. Where nobody counted them, a token is four characters."""
        return self.reply_tokens or len(self.reply + (self.reasoning or "")) / 4


def weight_versions_of(calls: Iterable[Call]) -> list[str]:
    """The labels of the weights that the calls were sampled from, each once, in the order of first use."""
    return list(dict.fromkeys(version for call in calls for version in call.weight_versions))


class Move(Grown):
    """A seat's action, written as a reply, and what was wrong with the reply that it came from."""

    action: str
    parts: int
    faults: int
    rejected: tuple[Rejection, ...]
    talk: bool = False

    later_fields = ("talk",)


class Step(Stored):
    """A record's line for one step: the move of each seat that was due, and the position that followed."""

    kind: Literal["step"] = "step"
    turn: str
    # The game's own turns that had passed before this step.
    elapsed: int = 0
    moves: dict[Seat, Move]
    frame: Frame
    # Each seat's change in score, the penalty aside.
    gains: dict[Seat, float] | None = None


class Outcome(Grown):
    """How a finished match went for one seat. Its `score` is the sum of `parts`, the penalty included."""

    score: float
    parts: dict[str, float]
    won: bool
    stats: dict[str, bool | float]
    invalid_share: float
    # None in a record from before it was counted.
    rejected_share: float | None = None
    out: bool = False

    later_fields = ("rejected_share",)

    def statistics(self) -> dict[str, bool | float]:
        return {f"{name}_rate" if isinstance(stat, bool) else f"avg_{name}": stat for name, stat in self.stats.items()}

    def measures(self) -> dict[str, bool | float]:
        """Its figures, each under the name that its mean over matches is reported by."""
        return {
            "avg_score": self.score,
            "win_rate": self.won,
            **self.statistics(),
            "invalid_share": self.invalid_share,
            **({} if self.rejected_share is None else {"rejected_share": self.rejected_share}),
            **{f"score_{name}": part for name, part in self.parts.items()},
        }


class Review(Stored):
    """One of the policy's decisions beside the expert's: the value that it gave away, and the expert's action."""

    turn: str
    seat: Seat
    loss: float
    better: str


class End(Grown):
    """A record's last line: how its match ended.

    `void`: the machinery failed. `stopped`: the run ended first. Neither has outcomes.
    """

    kind: Literal["end"] = "end"
    status: Literal["finished", "void", "stopped"]
    reason: str = ""
    # It is void only because an async reward could not score it.
    reward_failed: bool = False
    # It is void because the game's own code, or a bot's, raised.
    game_failed: bool = False
    # What the calls that have no line cost: the one that made it void, or those for its cohort's draws.
    cost: float = 0
    # How many attempts at the call that made it void a filter or a refusal stopped.
    filtered: int = 0
    outcomes: dict[Seat, Outcome] = Field(default_factory=dict)
    # Where the horizon came before the game's end: what a later cohort can start from.
    snapshot: Snapshot | None = None
    # Under `credit: value`: the draws of the others' actions, written as replies.
    draws: list[dict[Seat, str]] | None = None
    # Under `move_quality`.
    reviews: list[Review] | None = None

    later_fields = ("draws", "reviews")

    def worst_reviews(self) -> list[Review]:
        """The few decisions that gave most away, worst first."""
        losing = [review for review in self.reviews or () if review.loss > 0]
        return sorted(losing, key=lambda review: -review.loss)[:3]

    @property
    def is_worth_repeating(self) -> bool:
        return self.status == "void" and not self.reward_failed


Event = Start | Call | Step | End
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def read_event(line: bytes) -> Event:
    return _EVENT.validate_json(line)


@dataclass
class Record:
    """A match's log in memory. Its `end` is None while the match is in play, or where its file was cut off."""

    setup: Setup
    start: Start | None = None
    calls: list[Call] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    end: End | None = None

    @property
    def finished(self) -> bool:
        return self.end is not None and self.end.status == "finished"

    @property
    def players(self) -> dict[Seat, str]:
        """Each seat's player by name, with any seats that became known only when they were called."""
        return self.setup.players | {call.seat: call.model for call in self.calls}

    @property
    def policy_calls(self) -> list[Call]:
        return [call for call in self.calls if call.seat in self.setup.policy_seats]

    @property
    def cost(self) -> float:
        return sum(call.cost for call in self.calls) + (self.end.cost if self.end else 0)

    @property
    def void(self) -> bool:
        return self.end is not None and self.end.status == "void"

    @property
    def outcomes(self) -> dict[Seat, Outcome]:
        return self.end.outcomes if self.end else {}

    def add(self, event: Event) -> None:
        match event:
            case Start():
                self.start = event
            case Call():
                self.calls.append(event)
            case Step():
                self.steps.append(event)
            case End():
                self.end = event


class _Header(BaseModel):
    """What a record of any version begins with."""

    format: Literal["turnhall.record"]
    version: int


def read_record(path: str | Path) -> Record:
    """The record in a file. One that was cut off opens up to its last whole line."""
    try:
        return _parse(_lines(Path(path)), path)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def is_record(path: Path) -> bool:
    """Whether a file is a record, by its first bytes and whatever its name."""
    with path.open("rb") as file:
        return RECORD_FORMAT.encode() in file.read(200)


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                raise SetupError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MiB, so it is no record.")
            if line.strip():
                yield line.removeprefix(b"\xef\xbb\xbf")


def _parse(lines: Iterator[bytes], path: str | Path) -> Record:
    first = next(lines, b"")
    try:
        if (version := _Header.model_validate_json(first).version) > RECORD_VERSION:
            raise SetupError(f"{path} {too_new(version, RECORD_VERSION)}")
        record = Record(Setup.model_validate_json(first))
    except ValidationError:
        raise SetupError(f"{path} is not a match record. Those are the files in game_logs_dir.") from None
    for number, line in enumerate(lines, start=2):
        try:
            record.add(read_event(line))
        except ValidationError:
            if next(lines, None) is not None:
                raise SetupError(f"{path} is damaged at line {number}. Restore it, or leave it out.") from None
    return record
