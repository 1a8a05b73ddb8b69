"""Tool calls under the real chat templates that TRL's package ships, on a stand-in vocabulary."""

import sys
from pathlib import Path

import pytest
import trl
from trl.chat_template_utils import add_response_schema

from envs.external.spec import SPEC
from tests.external.conftest import PRELUDE
from tests.external.test_tools import LOOP
from tests.support.families import serve_as, stand_in_tokenizer
from tests.support.runs import play, records, trained_spans
from tests.support.tools import sampled

TEMPLATES = Path(trl.__file__).parent / "chat_templates"
HERMES = '<tool_call>\n{"name": "add", "arguments": {"a": 1, "b": 2}}\n</tool_call>'
PARAMETERS = "<parameter=a>\n1\n</parameter>\n<parameter=b>\n2\n</parameter>"
XML = f"<tool_call>\n<function=add>\n{PARAMETERS}\n</function>\n</tool_call>"
GLM = (
    "<tool_call>add<arg_key>a</arg_key><arg_value>1</arg_value><arg_key>b</arg_key><arg_value>2</arg_value></tool_call>"
)
HARMONY = (
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.add "
    '<|constrain|>json<|message|>{"a":1,"b":2}'
)
# How each family's models write a call, and the token that they then end with.
FAMILIES = {
    "qwen2_5": (HERMES, "<|im_end|>"),
    "qwen3": (HERMES, "<|im_end|>"),
    "qwen3_coder": (XML, "<|im_end|>"),
    "qwen3_6": (XML, "<|im_end|>"),
    "nemotron_3_nano": (XML, "<|im_end|>"),
    "llama3_1": ('{"name": "add", "parameters": {"a": 1, "b": 2}}', "<|eot_id|>"),
    "mistral_medium_3_5": ('[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}', "<|endoftext|>"),
    "gptoss": (HARMONY, "<|call|>"),
    "glm4moe": (GLM, "<|observation|>"),
    "glm5": (GLM, "<|observation|>"),
    "gemma4": ("<|tool_call>call:add{a:1,b:2}<tool_call|>", "<|tool_response>"),
}


@pytest.mark.parametrize("name", FAMILIES)
async def test_a_tool_loop_is_one_exact_row(fake, name):
    (call, ends), policy = FAMILIES[name], fake(reply=lambda prompt, rng: FAMILIES[name][0])
    tokenizer = stand_in_tokenizer((TEMPLATES / f"{name}.jinja").read_text(), call + ends)
    if name == "gemma4":  # Its real tokenizer comes with this, and transformers then reads its calls.
        add_response_schema(tokenizer)
    entry = policy.entry(tokenizer_name=serve_as(policy, tokenizer, ends))
    Path("harness.py").write_text(f"{PRELUDE}{LOOP}\nloop('player', most=3)\nscore()")
    sent = await play(entry, spec=SPEC, command=[sys.executable, "harness.py"], group_size=1)
    calls = records()[0].calls
    assert [(each.row, each.tool_calls[0]["arguments"]) for each in calls] == [(0, {"a": 1, "b": 2})] * 3
    assert sorted(trained_spans(sent[0])) == sampled(policy)
    # The results stand as the template itself would put them after such a call.
    made = {"id": "0" * 9, "type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": 2}}}
    result = {"role": "tool", "tool_call_id": "0" * 9, "name": "add", "content": "Sum 3"}
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "", "tool_calls": [made]}, result]
    whole = tokenizer.apply_chat_template(
        chat, tokenize=False, add_generation_prompt=True, enable_thinking=False, thinking=False
    )
    assert whole.endswith(ends + tokenizer.decode(calls[1].tokens.prompt_ids))
