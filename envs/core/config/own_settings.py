"""A game's own settings: which they are, whatever their names, and which of them records may show."""

import inspect
from enum import Enum
from functools import cache
from typing import Annotated, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

Value = TypeVar("Value")


class _Mark(Enum):
    """What a game says of one of its settings."""

    PUBLIC = "public"
    OWN = "own"


# For a setting whose name looks like a secret's, but is none: `start_token: Public[str] = "X"`.
Public = Annotated[Value, _Mark.PUBLIC]
# For a setting that has a core setting's name, but another meaning: `horizon: Own[int] = 10`.
Own = Annotated[Value, _Mark.OWN]

# A game that declares one of these again gives the core setting another default. This list never grows: a game may
# have used the name of any later setting for something else, before it was ours.
_REDEFINABLE = """
    policy policy_adapter training_seats opponent_models opponent_pool pool_sampling seed tokenizer_name
    max_token_length max_reply_tokens transcript prompts_dir thinking_mode reasoning_effort chat_template_kwargs
    scoring invalid_penalty credit discount horizon start_positions imitation_noise imitation_top eval_opponents
    eval_episodes max_eval_workers steps_per_eval data_dir_to_save_evals checkpoint_step max_cost group_size
    total_steps rollout_server_url max_batches_offpolicy min_batch_allocation inference_weight max_num_workers
    max_num_workers_per_node ensure_scores_are_not_same include_messages endpoint_patience data_path_to_save_groups
    save_game_logs game_logs_dir max_game_logs use_wandb wandb_name env_name wandb_project wandb_group
    num_rollouts_to_keep num_rollouts_per_group_for_logging
""".split()  # noqa: SIM905 - a name a line would fill a page


@cache
def taken_over(game: type[BaseModel], core: type[BaseModel]) -> tuple[str, ...]:
    """The core settings whose names a game uses for settings of its own."""
    declared = {name for each in game.__mro__ if each not in core.__mro__ for name in inspect.get_annotations(each)}
    return tuple(
        name
        for name, ours in core.model_fields.items()
        if name in declared and not (name in _REDEFINABLE and _is_a_new_default(game.model_fields[name], ours))
    )


def public_names(game: type[BaseModel]) -> list[str]:
    return [name for name, info in game.model_fields.items() if _Mark.PUBLIC in info.metadata]


def _is_a_new_default(theirs: FieldInfo, ours: FieldInfo) -> bool:
    """Whether a game's field is the core's setting with another default.

    It is not where the game marks it as `Own`, or gives it a default of another type, as in `credit: int = 100`.
    """
    if _Mark.OWN in theirs.metadata:
        return False
    if theirs.is_required() or theirs.default_factory or theirs.default is None:
        return True
    try:
        TypeAdapter(ours.rebuild_annotation()).validate_python(theirs.default)
    except ValidationError:
        return False
    return True
