"""Writing the replay pages. Each holds all that it needs, so it can be moved or sent alone."""

import base64
import gzip
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from envs.core.drawing import Drawing
from envs.core.record import Record
from envs.viewer.folder import INDEX, claim, page_names, save
from envs.viewer.match_data import match_data
from envs.viewer.results import read_evaluations
from envs.viewer.sources import in_folder, read_match, siblings
from envs.viewer.summaries import Summary, placings, summarise
from envs.viewer.text_view import TextView
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("dom.js", "chart.js", "panels.js", "match.js")


def write_pages(path: Path, out: Path, *, game: str, drawing: Drawing | None) -> Path:
    """Writes the replay pages, and returns the one to open: the match's own for a record, the index for a folder."""
    drawing = drawing or TextView()
    if path.is_dir():
        return _write_folder(path, out, game, drawing)
    record = read_match(path, game)
    match = summarise(path, record)
    pages = page_names([match])
    page = _match_page(record, drawing, match, [match, *siblings(match, game)], pages, indexed=False)
    claim(out, pages.values())
    return save(out / pages[path], page)


def _write_folder(folder: Path, out: Path, game: str, drawing: Drawing) -> Path:
    """Writes a page for each record, and the index. Each record is read twice, so that only one is ever in memory."""
    matches = in_folder(folder, game)
    pages = page_names(matches)
    claim(out, [INDEX, *pages.values()])
    cohorts = defaultdict(list)
    for match in matches:
        cohorts[match.cohort].append(match)
    listed = []
    for match in matches:
        try:
            page = _match_page(read_match(match.path, game), drawing, match, cohorts[match.cohort], pages, indexed=True)
        except SetupError as error:  # A run may have deleted the record meanwhile.
            log.warning("Left out: %s", error)
            listed.append(replace(match, status="unreadable", reason=str(error)))
        else:
            save(out / pages[match.path], page)
            listed.append(match)
    evaluations, problems = read_evaluations(folder, game)
    index = _render(
        "index.html",
        game=game,
        folder=folder.resolve().name,
        finished=sorted((match for match in listed if match.status == "finished"), key=lambda match: -match.score),
        others=[match for match in listed if match.status != "finished"],
        advantages=_advantages(list(cohorts.values())),
        pages=pages,
        evaluations=evaluations,
        problems=problems,
    )
    return save(out / INDEX, index)


def _advantages(cohorts: Sequence[Sequence[Summary]]) -> dict[Path, float]:
    """The advantage of each match that has others to compare with, as the mean over the policy's seats."""
    advantages: dict[Path, float] = defaultdict(float)
    for cohort in cohorts:
        for seat in dict.fromkeys(seat for match in cohort for seat in match.scores):
            if len(placed := placings(cohort, seat)) > 1:
                for placing in placed:
                    advantages[placing.match.path] += placing.advantage / len(placing.match.scores)
    return dict(advantages)


def _match_page(
    record: Record,
    drawing: Drawing,
    match: Summary,
    cohort: Sequence[Summary],
    pages: Mapping[Path, str],
    *,
    indexed: bool,
) -> str:
    try:
        data = json.dumps(match_data(record, drawing, match, cohort, pages), separators=(",", ":"), allow_nan=False)
    except (LookupError, ValueError, TypeError, AttributeError) as error:  # A frame is free-form JSON.
        raise SetupError(
            f"{match.path} has a frame that cannot be drawn ({error!r}). Restore the record, or leave it out."
        ) from None
    # Prompts and boards repeat themselves, so this is a tenth of the size; and base64 cannot close a tag.
    packed = base64.b64encode(gzip.compress(data.encode(), compresslevel=6, mtime=0)).decode()
    return _render("match.html", game=record.setup.game, match=match, packed=packed, index=indexed and INDEX)


def _render(template: str, **variables: object) -> str:
    return _environment().get_template(template).render(variables)


@cache
def _environment() -> Environment:
    def source(name: str) -> Markup:
        return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))

    script = Markup("").join(map(source, _SCRIPTS))
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(source=cache(source), script=script, script_hash=digest)
    return environment
