"""The cohort that every adapter must train rightly, and the check of what its trainer was given.

An adapter's folder has a `driver.py` whose `train(scenario)` plays task 0, `group_size` times, through the trainer's
own code with `scenario.sample` in place of its model, and gives back what would enter the loss, as `Trained` rows.
"""

import statistics
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import pytest

import turnhall
from envs.diplomacy.spec import SPEC as DIPLOMACY
from tests.library.support import scripted
from tests.support.fake_endpoint import MODEL, play_from_menu
from tests.support.runs import records

GROUP_SIZE = 5
MAX_REPLY_TOKENS = 640
MAX_TOKEN_LENGTH = 3450
_CURSE = "the engine fails now"


@asynccontextmanager
async def _open_fragile(*given):
    async with DIPLOMACY.open(*given) as game:
        apply = game.apply

        async def apply_unless_cursed(actions):
            if any(action.notes == _CURSE for action in actions.values()):
                raise turnhall.GaveUp(_CURSE)
            await apply(actions)

        game.apply = apply_unless_cursed
        yield game


# Diplomacy, in which a reply can make its match void.
SPEC = replace(DIPLOMACY, open=_open_fragile)


@dataclass
class Trained:
    """One sequence as it enters a trainer's loss. The lists are as long as each other."""

    ids: list
    # 1 where the loss counts the id.
    mask: list
    # Only those under the mask are read.
    logprobs: list
    advantage: float


@dataclass
class Scenario:
    """Two years of Diplomacy, in which one match becomes void half way and rows are of uneven number."""

    seats: tuple
    game = f"{__name__}:SPEC"
    tokenizer_name = MODEL
    # By the text of each reply, which is unique: the ids that it was sampled from, and the sample.
    samples: dict = field(default_factory=dict)

    @property
    def config(self):
        env = {"training_seats": [*self.seats], "opponent_models": "dumbbot", "max_game_turns": 2}
        limits = {"group_size": GROUP_SIZE, "max_reply_tokens": MAX_REPLY_TOKENS, "max_token_length": MAX_TOKEN_LENGTH}
        return {"env": env | limits | {"game_logs_dir": "conformance_logs"}}

    def sample(self, prompt_ids):
        """A `turnhall.Sampled`, in ids that no encoder would choose, with the end of the turn as its last."""
        number, prompt_ids = len(self.samples), [*map(int, prompt_ids)]

        def script(prompt, rng):
            orders = play_from_menu(prompt, rng).partition("<notes>")[0]
            is_late = "Spring 1902" in prompt.rpartition("<|im_start|>user")[2]
            is_cursed = is_late and not any(_CURSE in text for text in self.samples)
            # In whatever order the asks come, some matches need a second row for these, and some do not.
            musing = "Let me see. " * (80 if number in (1, 4, 7) else 0)
            texts.append(f"{musing}{orders}<notes>{_CURSE if is_cursed else f'reply {number}'}</notes>")
            return texts[0]

        texts = []
        sampled = scripted(script).sample(prompt_ids, MAX_REPLY_TOKENS, seed=number)
        assert sampled.finish == "stop"
        self.samples[texts[0]] = (prompt_ids, sampled)
        return sampled

    def check(self, trained):
        """Each decision of a finished match is trained once, as sampled, with our advantage up to a factor."""
        played = records("conformance_logs")
        finished = [record for record in played if record.finished]
        assert (len(played), len(finished), len({record.setup.seed for record in played})) == (
            GROUP_SIZE,
            GROUP_SIZE - 1,
            1,
        )
        owners = {}
        for record in finished:
            for call in record.policy_calls:
                prompt, sampled = self.samples[call.reply]
                owners[(*prompt, -1, *sampled.ids)] = (record, call.seat, sampled.logprobs)
        factors, rows = defaultdict(list), defaultdict(int)
        for row in (row for row in trained if any(row.mask)):
            assert len(row.ids) == len(row.mask) == len(row.logprobs) and not row.mask[0]
            edges = [i for i in range(1, len(row.mask)) if row.mask[i] != row.mask[i - 1]] + [len(row.mask)]
            for start, end in zip(edges[::2], edges[1::2], strict=False):
                key = (*row.ids[:start], -1, *row.ids[start:end])
                assert key in owners, "trained twice, after other ids, from a void match, or never sampled"
                record, seat, logprobs = owners.pop(key)
                assert row.logprobs[start:end] == pytest.approx(logprobs, abs=1e-6)
                scores = [each.outcomes[seat].score for each in finished]
                ours = (record.outcomes[seat].score - statistics.fmean(scores)) / statistics.pstdev(scores)
                if abs(ours) > 1e-6:
                    factors[seat].append(row.advantage / ours)
                else:
                    assert row.advantage == pytest.approx(0, abs=1e-4)
            rows[record.setup.match_id, seat] += 1
        assert not owners, f"{len(owners)} decisions were never trained"
        assert len(set(rows.values())) > 1, "the scenario should give uneven numbers of rows"
        assert factors.keys() == set(self.seats)
        for found in factors.values():
            assert found[0] > 0 and found == pytest.approx([found[0]] * len(found), rel=1e-3)
