"""`prompt`: print a decision as a model would get it, with no endpoint."""

from contextlib import aclosing
from typing import Any

from envs.core.config.names import spelled
from envs.core.config.schema import Config, EnvConfig
from envs.core.prompt_styles import PromptStyles
from envs.core.rehearsal import rehearse
from envs.core.spec import GameSpec
from envs.run.models.tokenizers import Tokenizers
from proxy.calls import Messages
from proxy.errors import SetupError


async def show_prompt(
    spec: GameSpec[Any], config: Config[EnvConfig], seat: str | None, turn: str | None, tokens: bool
) -> None:
    env = config.env
    default_seat = next(name for name in (*env.training_seats, *spec.seats) if name in spec.seats)
    seat = spelled(seat, spec.seats, "--seat", spec.seat_noun) if seat else default_seat
    messages = await _prompt_at(spec, config, seat, turn)
    if not tokens:
        print("\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages))
        return
    if (template := Tokenizers(config).of_policy()) is None:
        raise SetupError("--tokens needs a tokenizer, and the config names none that loads. Pass --env.tokenizer_name.")
    print(f"{template.render(messages)}\n[{template.count(messages)} tokens]")


async def _prompt_at(spec: GameSpec[Any], config: Config[EnvConfig], seat: str, turn: str | None) -> Messages:
    asked_at, prompts = [], PromptStyles(spec.prompts_dir, config.env, config).policy
    async with aclosing(rehearse(spec, config.env, prompts, {})) as turns:
        async for now, asked, decision in turns:
            if asked == seat:
                if turn is None or now.lower() == turn.lower():
                    return next(iter(decision.prompts()))
                asked_at.append(now)
    raise SetupError(f"--turn: {seat} has no decision at {turn} with this seed. Choose from: {', '.join(asked_at)}.")
