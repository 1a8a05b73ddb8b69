"""Exact rows under the real chat templates that TRL's package ships, on a stand-in vocabulary."""

from pathlib import Path
from typing import NamedTuple

import pytest
import trl
from trl.chat_template_utils import add_response_schema

from proxy.tokens.template import ChatTemplate
from tests.support.families import serve_as, stand_in_tokenizer
from tests.support.runs import play, records, trained_spans

TEMPLATES = Path(trl.__file__).parent / "chat_templates"
DRAFT, ANSWER = "One idea:\nA PAR - BUR\nNo, that loses Paris, so", "<orders>\nA MAR H\n</orders>"


class Habits(NamedTuple):
    """How a family's models write, by their model cards."""

    turn_end: str
    opens: str = ""
    closes: str = ""
    # The rows that four whole replies take under `transcript: grow`.
    rows: int = 1


HARMONY = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
FAMILIES = {
    "qwen2_5": Habits("<|im_end|>"),
    "qwen3": Habits("<|im_end|>", "<think>\n", "\n</think>\n\n", rows=4),
    "qwen3_5_think": Habits("<|im_end|>", "", "\n</think>\n\n", rows=4),
    "llama3_1": Habits("<|eot_id|>"),
    "gemma": Habits("<end_of_turn>"),
    "gemma3": Habits("<end_of_turn>"),
    "gemma4": Habits("<turn|>", "<|channel>thought\n", "\n<channel|>", rows=4),
    "mistral_v2": Habits("<|endoftext|>", rows=4),
    "mistral_v3": Habits("<|endoftext|>"),
    "mistral_medium_3_5": Habits("<|endoftext|>", "[THINK]", "[/THINK]"),
    "deepseek_r1_distill": Habits("<｜end▁of▁sentence｜>", "", "\n</think>\n\n", rows=4),
    "deepseekv3_v5": Habits("<｜end▁of▁sentence｜>", "", "</think>", rows=4),
    "gptoss": Habits("<|return|>", *HARMONY, rows=4),
    "glm4moe": Habits("<|user|>", "\n<think>", "</think>\n", rows=4),
    "glm5": Habits("<|user|>", "", "</think>", rows=4),
    "phi3_5": Habits("<|end|>"),
    "phi4": Habits("<|im_end|>"),
    "phi4_mini": Habits("<|end|>"),
}


def tokenizer_of(name):
    habits = FAMILIES[name]
    return stand_in_tokenizer((TEMPLATES / f"{name}.jinja").read_text(), "".join(habits[:3]))


async def played(fake, name, replies, transcript):
    habits, waiting = FAMILIES[name], list(replies)
    policy = fake(reply=lambda prompt, rng: waiting.pop(0) if "You are FRA" in prompt else "")
    settings = {"tokenizer_name": serve_as(policy, tokenizer_of(name), habits.turn_end), "transcript": transcript}
    sent = await play(
        policy.entry(), thinking_mode=True, group_size=1, max_game_turns=2, max_reply_tokens=99, **settings
    )
    spans = [span for group in sent for span in trained_spans(group)]
    assert spans == [(sample.prompt_ids, sample.ids) for sample in policy.decisions] and len(spans) == 4
    assert all("<orders>" in sample.prompt and "A PAR - GAS" not in sample.text for sample in policy.decisions)
    return sent, policy, [step.moves["FRANCE"].action for step in records()[0].steps]


def thoughtful(habits):
    return f"{habits.opens}{DRAFT}{habits.closes}{ANSWER}" if habits.closes else ANSWER


@pytest.mark.parametrize("transcript", ["grow", "append"])
@pytest.mark.parametrize("name", FAMILIES)
async def test_thinking_an_empty_reply_and_a_cut_off_one_give_exact_rows_and_only_the_answer_is_read(
    fake, name, transcript
):
    habits = FAMILIES[name]
    cut_off = f"{habits.opens}{DRAFT if habits.closes else ''}{' hmm' * 99}"
    _, _, actions = await played(fake, name, [thoughtful(habits), "", cut_off, thoughtful(habits)], transcript)
    nothing = actions[1]
    assert actions == [ANSWER, nothing, nothing, ANSWER] and "A " not in nothing
    assert [call.finish for call in records()[0].calls] == ["stop", "stop", "length", "stop"]


@pytest.mark.parametrize("name", FAMILIES)
async def test_how_many_rows_a_family_takes_under_grow(fake, name):
    sent, _, _ = await played(fake, name, [thoughtful(FAMILIES[name])] * 4, "grow")
    assert len(sent) == FAMILIES[name].rows


@pytest.mark.parametrize("name", FAMILIES)
async def test_under_append_one_row_holds_every_thought_and_each_turn_ends_once(fake, name):
    habits = FAMILIES[name]
    sent, policy, actions = await played(fake, name, [thoughtful(habits)] * 4, "append")
    first, *_, last = (sample.prompt for sample in policy.decisions)
    assert len(sent) == 1 and actions == [ANSWER] * 4
    assert last.count(thoughtful(habits) + habits.turn_end) == 3 and last[-12:] == first[-12:]
    assert not any(f"{ANSWER}{habits.turn_end}{end}" in last for end in (habits.turn_end, "<|end|>"))


@pytest.mark.parametrize(
    ("name", "variables", "shown"),
    [
        ("gptoss", {"reasoning_effort": "low"}, "Reasoning: low"),
        ("deepseekv3_v5", {"enable_thinking": True}, "<｜Assistant｜><think>"),
        ("mistral_medium_3_5", {"reasoning_effort": "high"}, '"reasoning_effort": "high"'),
    ],
)
def test_a_switch_reaches_the_template(name, variables, shown):
    template = ChatTemplate(tokenizer_of(name), {"enable_thinking": True} | variables)
    assert shown in template.render([{"role": "user", "content": "?"}]) and not template.family.doubts


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "gemma4", "glm4moe"])
def test_a_declared_response_template_gives_the_markers_that_rendering_does(name):
    tokenizer = tokenizer_of(name)
    learnt = ChatTemplate(tokenizer, {}).family.markers
    add_response_schema(tokenizer)
    tokenizer.chat_template = "{{ messages[0].content }}"
    assert ChatTemplate(tokenizer, {}).family.markers == learnt


def test_no_template_of_a_text_model_leaves_its_thinking_unknown():
    paths = [path for path in TEMPLATES.glob("*.jinja") if "training" not in path.name]
    tokenizer, unknown = stand_in_tokenizer("".join(map(Path.read_text, paths))), []
    for path in paths:
        tokenizer.chat_template = path.read_text()
        unknown += [path.stem for doubt in ChatTemplate(tokenizer, {}).family.doubts if "markers" in doubt]
    assert len(paths) > 100 and not unknown
