"""A battle on the replay pages: both teams with their health, and what the step brought."""

from collections.abc import Mapping
from pathlib import Path

from markupsafe import Markup

from envs.core.drawing import Deed, Drawing, Picture
from envs.core.game import Frame
from envs.pokemon.config import SEATS
from envs.pokemon.events import STATUSES, boost_names, condition_names, describe, percent, weather_name
from envs.pokemon.protocol import parse_condition, parse_details, parse_line

_COLOURS = {"p1": "#2a6fc9", "p2": "#d9622b"}
_OWNERS = {seat: f"{seat}'s" for seat in SEATS}
_RESULTS = {"tie": "A tie", "truncated": "Truncated", **{seat: f"{seat} won" for seat in SEATS}}
_MEMBER = Markup(
    '<li class="{look}"><span><b>{species}</b> <span class="quiet">L{level}</span> {tags}</span>'
    '<span class="number">{points}</span>'
    '<span class="bar"><i class="lost" style="width:{now}%"></i><i class="{band}" style="width:{left}%"></i></span>'
    "</li>"
)


class _Battlefield:
    """Pokémon's `Drawing`: the two teams beside the step's events, and a chart of health left."""

    colours = _COLOURS

    def shared_markup(self) -> str:
        return f"<style>{Path(__file__).with_name('battlefield.css').read_text(encoding='utf-8')}</style>"

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        teams = Markup().join(_team(seat, before, after or before) for seat in SEATS)
        field = _tags([weather_name(name) for name in before["field"]])
        events = describe(map(parse_line, after["log"]), _OWNERS) if after else []
        result = _RESULTS.get((after or before)["result"], "")
        told = Markup().join(Markup("<li>{}</li>").format(event) for event in filter(None, [*events, result]))
        markup = Markup(
            '<div class="battle">{}<section class="card events"><h2>Events {}</h2><ul>{}</ul></section></div>'
        ).format(teams, field, told)
        refusals = {seat: after["sides"][seat]["refusal"] for seat in SEATS} if after else {}
        deeds = {seat: [Deed("Refused", why, failed=True)] for seat, why in refusals.items() if why}
        return Picture(str(markup), f"Turn {before['turn']}" if after or not result else result, deeds)

    def series(self, frame: Frame) -> Mapping[str, Mapping[str, float]]:
        teams = {seat: frame["sides"][seat]["team"] for seat in SEATS}
        left = {seat: round(sum(parse_condition(own[1])[0] for own in team), 1) for seat, team in teams.items()}
        return {"Health left, in whole Pokémon": left}


def _team(seat: str, before: Frame, after: Frame) -> Markup:
    """A seat's team as it stood when the step was decided, with the health that the step then took in a paler shade."""
    side, members = before["sides"][seat], []
    later = {details: parse_condition(condition)[0] for details, condition, _ in after["sides"][seat]["team"]}
    for slot, (details, condition, tera_type) in enumerate(side["team"]):
        (species, level, _), (health, status) = parse_details(details), parse_condition(condition)
        tags = [STATUSES.get(status, ""), tera_type and f"Tera {tera_type}"]
        if slot == 0:
            tags += boost_names(side["boosts"]) + side["effects"]
        members.append(
            _MEMBER.format(
                look="fainted" if not health else "active" if slot == 0 else "benched",
                species=species,
                level=level,
                tags=_tags(tags),
                points=condition.partition(" ")[0] if health else "fainted",
                now=percent(health),
                left=percent(min(health, later.get(details, health))),
                band="high" if health > 0.5 else "middle" if health > 0.2 else "low",
            )
        )
    return Markup('<section class="card team" style="--seat:{}"><h2>{} {}</h2><ul>{}</ul></section>').format(
        _COLOURS[seat], seat, _tags(condition_names(side["conditions"])), Markup().join(members)
    )


def _tags(names: list[str]) -> Markup:
    return Markup(" ").join(Markup('<span class="tag">{}</span>').format(name) for name in names if name)


DRAWING: Drawing = _Battlefield()
