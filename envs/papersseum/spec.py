"""papersseum, as it is handed to the commands."""

from envs.core.shipped import PROMPTS
from envs.core.spec import GameSpec
from envs.papersseum.arena import SEATS
from envs.papersseum.bots import BOTS
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.decision import read_move
from envs.papersseum.drawing import DRAWING
from envs.papersseum.extra import require_engine
from envs.papersseum.game import open_game
from envs.papersseum.largest import largest_decisions
from envs.papersseum.replay_file import to_replay
from envs.papersseum.workers import WORKERS


async def _release() -> None:
    # Not the bound method itself: a spec may be pickled, and the pool's threads cannot be.
    await WORKERS.stop_idle()


SPEC = GameSpec(
    name="papersseum",
    summary="papersseum, a game of claiming land, for training and evaluating language models.",
    seats=SEATS,
    config=PapersseumConfig,
    prompts_dir=PROMPTS / "papersseum",
    bots=BOTS,
    teachers=("planner",),
    read_move=read_move,
    open=open_game,
    largest_decisions=largest_decisions,
    forks=True,
    export=to_replay,
    prepare=lambda env: require_engine(),
    release=_release,
    drawing=DRAWING,
)
