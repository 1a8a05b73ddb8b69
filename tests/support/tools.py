"""A scripted model that calls tools, on a small chat template of our own that shows them."""

import json

from tests.support.families import serve_as, stand_in_tokenizer

TEMPLATE = """{% if tools %}<|im_start|>tools
{{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}{{ " " ~ message.name if message.name }}
{{ message.content }}{% for call in message.tool_calls or [] %}
<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
ADD = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}


def written(name, **arguments):
    """With spaces that no client would put back."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, separators=(' ,', ' : '))}\n</tool_call>"


def adding(prompt, rng):
    """Four replies that call `add`, the second of them twice, and then an answer. It first takes any handoff."""
    if "transfer_to_adder" in prompt.partition("<|im_end|>")[0]:
        return written("transfer_to_adder")
    results = prompt.count("<|im_start|>tool add")
    if results >= 5 or "<|im_start|>tools" not in prompt:
        return f"It is {rng.randrange(100)}."
    return "Let me see.\n" * (results == 3) + written("add", b=rng.randrange(9), a=results) * (1 + (results == 1))


def tool_user(fake, reply=adding):
    """A fake endpoint, and its entry."""
    endpoint = fake(reply=reply)
    folder = serve_as(endpoint, stand_in_tokenizer(TEMPLATE, "<think></think>"), "<|im_end|>")
    return endpoint, endpoint.entry(tokenizer_name=folder)


def sampled(endpoint):
    return sorted((sample.prompt_ids, sample.ids) for sample in endpoint.samples if len(sample.prompt_ids) > 3)
