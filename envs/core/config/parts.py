"""The settings that every game has, by what they govern. Each field's docstring is its help text."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, JsonValue, TypeAdapter, field_validator

from proxy.endpoint import HOST_AND_PORT, AnyCase, Endpoint, PromptStyle, ReasoningEffort, Settings, Url, UserPath

# The name by which records, metrics and line-ups know the model that is trained or evaluated.
POLICY = "policy"


def split_names(value: object) -> object:
    """Names as a list, which `a` and `a, b` both stand for."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def seats_field(*other_names: str, default: str) -> Any:
    """The field for `training_seats`, which also takes a game's own names for it."""
    return Field((default,), min_length=1, validation_alias=AliasChoices(*other_names, "training_seats"))


def _check_ray_address(address: str) -> str:
    address = address.strip()
    if address.lower() == "auto":
        return "auto"
    if not ((parts := HOST_AND_PORT.fullmatch(address)) and parts[2]):
        raise ValueError("write the head's HOST:PORT as `ray start` prints it, such as 10.0.0.5:6379, or `auto`")
    return address


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
Replicas = Annotated[tuple[Endpoint, ...], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)]


class Lineup(Settings):
    """The opponents that fill the other seats of a match, in turn."""

    opponents: Names = Field(min_length=1)
    weight: float = Field(1, ge=0)
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or ",".join(self.opponents)


class SeatSettings(Settings):
    """The settings for who plays."""

    policy: str = "model"
    """`model` for the endpoints under `openai`; or a bot's name, to evaluate or imitate it."""
    policy_adapter: Annotated[Literal["newest"], AnyCase] | None = None
    """`newest` follows the LoRA adapters that a trainer loads as step_N. It sets `adapter` for every replica."""
    training_seats: Names = seats_field(default="rotate")
    """The policy's seat; or a list, `all`, or `rotate` for one seat a cohort in turn."""
    opponent_models: Names | None = Field(None, min_length=1)
    """Fills the other seats in turn: bots, names under `models`, `policy`, or openai:MODEL@URL#KEY.
    Unset: the policy's own servers."""
    opponent_pool: tuple[Lineup, ...] | None = None
    """Line-ups to train against, one drawn for each cohort: a list of {opponents, weight, name}."""
    pool_sampling: Annotated[Literal["weighted", "hardest", "even"], AnyCase] = "weighted"
    """`hardest` tilts the pool's weights toward the line-ups that the policy scores least against; `even`, toward those
    against which its matches differ most and its result is nearest par."""
    seed: int = 0
    """Every match's seeds derive from this."""

    @property
    def named_seats(self) -> tuple[str, ...]:
        """The seats that the config names, for a game that has none of its own."""
        return self.training_seats

    @property
    def training_lineups(self) -> tuple[Lineup, ...]:
        return self.opponent_pool or (Lineup(opponents=self.opponent_models or (POLICY,)),)

    @property
    def training_opponents(self) -> list[str]:
        return [name for lineup in self.training_lineups if lineup.weight for name in lineup.opponents]


class PromptSettings(Settings):
    """The settings for prompts, replies and rows."""

    tokenizer_name: str | None = None
    """The policy's tokenizer and chat template. Unset: its model_name."""
    max_token_length: int = Field(4096, ge=1)
    """The longest row, prompts and replies together. The trainer's and the server's limits also hold."""
    max_reply_tokens: int = Field(512, ge=1)
    """The longest reply, thinking included."""
    transcript: Annotated[Literal["grow", "append", "fresh"], AnyCase] = "grow"
    """`grow` keeps the policy's earlier turns while they fit and its template leaves them as they were; `append` keeps
    them with their thinking, whatever the template would do; `fresh` gives each decision its own row."""
    prompt_style: PromptStyle = "compact"
    """`compact` is for training; `full` teaches the game to a strong model. A model's entry may name its own."""
    prompts_dir: UserPath | None = None
    """A folder of .jinja files that replace the game's prompts of the same names."""
    thinking_mode: bool = False
    """Turns thinking on, by the chat template's own variable for that."""
    reasoning_effort: ReasoningEffort | None = None
    """Turns thinking_mode on, and is the policy's reasoning_effort."""
    chat_template_kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Further variables for the chat template."""

    @field_validator("chat_template_kwargs")
    @classmethod
    def _switches_are_booleans(cls, variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """To a template, the text "false" is true."""
        if isinstance(switch := variables.get("enable_thinking"), str):
            return variables | {"enable_thinking": TypeAdapter(bool).validate_python(switch)}
        return variables

    @property
    def template_kwargs(self) -> dict[str, JsonValue]:
        thinking = self.thinking_mode or self.reasoning_effort not in (None, "none")
        return {"enable_thinking": thinking} | self.chat_template_kwargs


class ScoreSettings(Settings):
    """The settings for scores and credit."""

    scoring: str = "default"
    """One of the game's scoring systems, or my_module:function for a reward of your own."""
    invalid_penalty: float = Field(1.0, ge=0)
    """A match loses this times the share of its parts that were missing or illegal."""
    length_penalty: float = Field(0, ge=0)
    """A match loses this for each 1,000 tokens of its seat's mean reply, thinking included and press aside."""
    credit: Annotated[Literal["match", "to_go", "value"], AnyCase] = "match"
    """`match` gives every row its match's score; `to_go` gives it what followed its first decision; with `value`, a
    cohort forks at one decision, which is scored by the game's value."""
    value_draws: int = Field(8, ge=1, le=256)
    """For `value`: how many draws of the other seats' actions a decision is valued against."""
    discount: float = Field(1.0, ge=0, le=1)
    """For `to_go`: what a score counts for with each of the game's turns that passes first."""


class ForkSettings(Settings):
    """The settings for where cohorts start and end."""

    horizon: int | None = Field(None, ge=1)
    """A cohort plays this many of the game's turns, and a later one goes on from one of its matches."""
    start_positions: Names | None = Field(None, min_length=1)
    """Records, saved games or folders of them for new games to start from. FILE#TURN names one position."""


class ImitationSettings(Settings):
    """The settings for examples to imitate."""

    imitation_noise: float = Field(0, ge=0, le=1)
    """With a bot as the policy in process: the chance that it plays a decision at random. The label stays its own."""
    imitation_top: float | None = Field(None, gt=0, le=1)
    """process writes chat examples from only this share of matches, the best. It also distils a model."""


class EvalSettings(Settings):
    """The settings for evaluations and tournaments, and the spending cap."""

    eval_opponents: dict[str, Annotated[Names, Field(min_length=1)]] | None = Field(None, min_length=1)
    """Line-ups by name. Unset: opponent_models as it stood at start-up, or else the game's default bot."""
    eval_episodes: int = Field(10, ge=1, le=1_000_000)
    """Matches against each line-up, rounded up to whole rotations of the policy's seats."""
    move_quality: bool = False
    """Report the value that the policy's decisions give away against the game's expert bot, and its worst decisions."""
    max_eval_workers: int = Field(16, ge=1)
    """The most matches of an evaluation or a tournament in play."""
    steps_per_eval: int = 20
    """serve evaluates at every so many trainer steps; 0 for never."""
    data_dir_to_save_evals: UserPath | None = None
    """The folder for results. Unset: evals/<game>, tournaments/<game> or checkpoints/<game>; serve then saves none."""
    checkpoint_step: int | None = Field(None, ge=0)
    """Which checkpoint is evaluated: its place on W&B's curve, and part of what a folder may be resumed with."""
    checkpoints: Names | None = Field(None, min_length=1)
    """What the `checkpoints` command evaluates, in order: models, bots, `base`, or the policy's checkpoints, such as
    step_100. Unset: `step_N`, which stands for `base` and every checkpoint."""
    entrants: Names | None = Field(None, min_length=1)
    """Who plays in a tournament: bots, models and checkpoints, named as under `checkpoints`. Unset: the policy if it
    has an endpoint, every entry of `models`, and the game's bots that do not search."""
    tournament_matches: int = Field(20, ge=1, le=100_000)
    """The fewest matches that each entrant plays. They come in whole rotations of the seats."""
    rating_anchor: str | None = None
    """The entrant whose rating is 1000. Unset: the first of the game's bots that is among them."""
    max_cost: float | None = Field(None, ge=0)
    """No new call starts once this much is spent, by the prices in the models' entries."""


class TrainingSettings(Settings):
    """The settings for cohorts, and for the rollout server that they go to."""

    group_size: int = Field(4, ge=1)
    """Matches in a cohort, and so rows in a group. It must divide the trainer's batch size."""
    total_steps: int = Field(1000, ge=-1)
    """serve: the trainer step to stop at, or -1 for the trainer's own. process: cohorts to play."""
    rollout_server_url: Url = "http://localhost:8000"
    """The rollout server: ours, or Atropos's. If it wants a token, set TURNHALL_ROLLOUT_TOKEN."""
    max_batches_offpolicy: int = Field(3, ge=0)
    """No cohort starts while this many batches are queued or expected."""
    min_batch_allocation: float | None = Field(None, ge=0, le=1)
    """The share of each batch that is kept for this environment."""
    inference_weight: float = 1.0
    """This environment's weight at the rollout server. Ours shares each batch out by it."""
    max_num_workers: int = Field(-1, ge=-1)
    """The most cohorts in play. -1: enough to fill the policy's slots twice, or 16 where it is a bot."""
    max_num_workers_per_node: int | None = Field(None, ge=1)
    """Where max_num_workers is -1: the most cohorts in play for each replica of the policy."""
    ensure_scores_are_not_same: bool = True
    """Send no groups from a cohort whose scores all tie. For process the default is false."""
    include_messages: bool = False
    """Put each row's chat messages in its group. For process the default is true."""
    endpoint_patience: float = Field(900, ge=0)
    """Seconds that a match waits while every replica of a model is down, before it becomes void.
    It is also how long `process` stays paused."""
    doctor_timeout: float = Field(45, gt=0)
    """Seconds that `doctor` gives the models to answer all its checks."""


class WorkerSettings(Settings):
    """The settings for playing in many processes."""

    workers: int = Field(0, ge=0, le=4096)
    """Play in this many Ray actors, which needs the `ray` extra. 0: in this process."""
    ray_address: Annotated[str, AfterValidator(_check_ray_address)] | None = None
    """The cluster that they run on: its head's HOST:PORT, or `auto`. Unset: a Ray of their own, on this machine."""


class OutputSettings(Settings):
    """The settings for files and W&B."""

    data_path_to_save_groups: UserPath | None = None
    """A JSONL file for the groups. For process the default is data/<game>.jsonl."""
    save_game_logs: bool = True
    """Write a record of each match."""
    game_logs_dir: UserPath = Path("game_logs")
    """Where the records go."""
    max_game_logs: int | None = Field(None, ge=1)
    """Keep only this many finished records there, deleting the oldest. Unset: keep all."""
    use_wandb: bool = True
    """Log to W&B; offline if there is no login."""
    wandb_name: str | None = None
    """The stem of the W&B run's name, and the name at the rollout server. Unset: env_name."""
    env_name: str | None = None
    """This environment's name. Unset: the game's."""
    wandb_project: str | None = None
    """Unset: the trainer's project in serve, and otherwise `turnhall`."""
    wandb_group: str | None = None
    """Unset: the trainer's group in serve."""
    num_rollouts_to_keep: int = Field(32, ge=0)
    """Rows in W&B's table of sample turns."""
    num_rollouts_per_group_for_logging: int = Field(1, ge=-1)
    """Matches of each cohort that give that table a turn; -1 for all."""
