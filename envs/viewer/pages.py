"""Writing the replay pages. Each holds all that it needs, so it can be moved or sent alone."""

import base64
import gzip
import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from envs.core.drawing import Drawing
from envs.core.record import Record, read_record
from envs.core.spec import ImportSaved
from envs.viewer.cohorts import Turn, mean_advantage, turns_of
from envs.viewer.endings import ending_of
from envs.viewer.folder import INDEX, claim, index_name, is_fresh, other_indexes, page_name, save, stamp
from envs.viewer.match_data import cohort_data, match_data
from envs.viewer.results import read_evaluations
from envs.viewer.sources import Sources
from envs.viewer.summaries import Summary, summarise
from envs.viewer.text_view import TextView
from proxy.errors import SetupError

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("dom.js", "chart.js", "calls.js", "cohort.js", "ending.js", "panels.js", "match.js")


def write_pages(
    path: Path, out: Path, *, game: str, drawing: Drawing | None, import_saved: ImportSaved | None = None
) -> Path:
    """Writes the replay pages, and returns the one to open: the match's own for one match, or else the index."""
    sources = Sources(game, import_saved)
    if path.is_dir():
        return _write_with_index(path, sources.in_folder(path), sources, drawing, out)
    records = sources.read(path)
    match, *others = (summarise(path, record, number) for number, record in enumerate(records))
    if others:
        return _write_with_index(path, [match, *others], sources, drawing, out)
    name, cohort = page_name(match.path, out, match.number), [match, *sources.siblings(match)]
    page = _Site(drawing, home="", pages={(path, 0): name}).page(records[0], match, cohort, _turns(cohort))
    claim(out, [name])
    return save(out / name, page)


def write_match_pages(
    paths: Sequence[Path], out: Path, *, game: str, drawing: Drawing | None, home: str
) -> dict[Path, str]:
    """Writes a page for each record, with a link back to the relative URL `home`, and gives each one's page name.

    A page that is newer than its record is left as it is. A record that cannot be shown gets a warning, and no name.
    """
    sources, site = Sources(game), _Site(drawing, home, pages={})
    names = {path: page_name(path, out) for path in paths}
    claim(out, names.values())
    for path in (path for path, name in names.items() if not is_fresh(out / name, path)):
        try:
            (record,) = sources.read(path)
            page = site.page(record, summarise(path, record), [], {})
        except SetupError as error:
            sources.leave_out(path, error)
        else:
            save(out / names[path], page)
    return {path: name for path, name in names.items() if path not in sources.left_out}


def render(template: str, **variables: object) -> str:
    """A template of `templates/`, filled in. Text among the variables is escaped."""
    return _environment().get_template(template).render(variables)


@cache
def template_text(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def script_hash(script: str) -> str:
    """The digest by which a Content-Security-Policy allows this script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


@dataclass(frozen=True)
class _Site:
    """What the pages that are written together share."""

    drawing: Drawing | None
    # Where each page links back to, if anywhere.
    home: str
    # By a match's file and its place in that.
    pages: Mapping[tuple[Path, int], str]
    # The folder that is replayed.
    root: Path | None = None

    def link(self, match: Summary) -> str | None:
        return self.pages.get((match.path, match.number))

    def run_name(self, match: Summary) -> str:
        """The folder of a match's run, from the one that is replayed, since two runs may end in the same name."""
        is_inside = self.root is not None and self.root in match.run.parents
        return match.run.relative_to(self.root or "").as_posix() if is_inside else match.run.resolve().name

    def page(self, record: Record, match: Summary, cohort: Sequence[Summary], turns: Mapping[Path, list[Turn]]) -> str:
        ending = ending_of(record, match)
        try:
            data = match_data(record, self.drawing or TextView(), match)
            data |= {"ending": ending._asdict(), "cohort": cohort_data(match, cohort, turns, self.link)}
            text = json.dumps(data, separators=(",", ":"), allow_nan=False)
        except (LookupError, ValueError, TypeError, AttributeError) as error:  # A frame is free-form JSON.
            raise SetupError(
                f"{match.path} has a frame that cannot be drawn ({error!r}). Restore the record, or leave it out."
            ) from None
        # Prompts and boards repeat themselves, so this is a tenth of the size; and base64 cannot close a tag.
        packed = base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
        page = render("match.html", game=record.setup.game, site=self, match=match, ending=ending, packed=packed)
        return stamp(match.path) + page


def _write_with_index(
    path: Path, matches: Sequence[Summary], sources: Sources, drawing: Drawing | None, out: Path
) -> Path:
    """Writes a page for each match, and the index. Files are read again, so that only one is ever in memory."""
    names = {(match.path, match.number): page_name(match.path, out, match.number) for match in matches}
    site = _Site(drawing, index_name(path, out, sources.game), names, path.absolute())
    claim(out, [INDEX, site.home, *names.values()])
    cohorts = defaultdict(list)
    for match in matches:
        cohorts[match.cohort].append(match)
    for cohort in cohorts.values():
        _write_cohort(cohort, sources, site, out)
    listed = [match for match in matches if match.path not in sources.left_out]
    finished = [match for match in listed if match.status == "finished"]
    scored = sorted((match for match in finished if match.seats), key=lambda match: -match.score)
    evaluations, problems = read_evaluations(path, sources.game)
    index = render(
        "index.html",
        game=sources.game,
        folder=path.resolve().name,
        site=site,
        scored=[(match, mean_advantage(match, cohorts[match.cohort])) for match in scored],
        without_policy=[match for match in finished if not match.seats],
        unscored=[match for match in listed if match.status != "finished"],
        left_out=sources.left_out,
        evaluations=evaluations,
        problems=problems,
        other_indexes=other_indexes(out, site.home),
    )
    # The pages link to this copy, since the next replay into the folder takes index.html over.
    save(out / site.home, index)
    return save(out / INDEX, index)


def _write_cohort(cohort: Sequence[Summary], sources: Sources, site: _Site, out: Path) -> None:
    turns = _turns(cohort)
    for path in dict.fromkeys(match.path for match in cohort):
        in_file = (match for match in cohort if match.path == path)
        try:
            pages = {
                site.pages[path, match.number]: site.page(record, match, cohort, turns)
                for match, record in zip(in_file, sources.read(path), strict=False)
            }
        except SetupError as error:  # A run may have deleted the record meanwhile.
            sources.leave_out(path, error)
        else:
            for name, page in pages.items():
                save(out / name, page)


def _turns(cohort: Sequence[Summary]) -> dict[Path, list[Turn]]:
    """The play of each match that has others to be compared with."""
    turns = {}
    for match in cohort:
        if match.seats and len(cohort) > 1:
            with suppress(SetupError):  # It is gone, which is said when its own page is due.
                turns[match.path] = turns_of(read_record(match.path))
    return turns


@cache
def _environment() -> Environment:
    script = Markup("".join(map(template_text, _SCRIPTS)))
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        source=lambda name: Markup(template_text(name)), script=script, script_hash=script_hash(script)
    )
    return environment
