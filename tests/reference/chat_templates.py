"""Writes chat_templates.json beside this file: what transformers makes of conversations with each of our templates.

They are in chat_templates/, and mark with `{% generation %}` exactly what is to be trained on. So transformers' mask is
the one that Troupe has to find, also once the marks are taken out.
"""

import json
from pathlib import Path

from jinja2 import TemplateError
from jinja_cases import fixed_clock
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

SPECIAL = ["<s>", "</s>", "<|open|>", "<|close|>", "<|end|>", "<|call|>", "<|wait|>"]
ROLES = [AddedToken(f"<|{role}|>", rstrip=True, special=True) for role in ("system", "user", "assistant")]

# For each template, its tokenizer and whether it writes tool calls.
TEMPLATES = {
    "headers": ("byte level", True),
    "thinking": ("byte level", True),
    "numbered": ("byte level", False),
    "first_question": ("metaspace", False),
    "last_question": ("metaspace", True),
    "renamed": ("metaspace", False),
    "role_tokens": ("metaspace", False),
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(content, *arguments):
    function = [{"name": "weather", "arguments": each} for each in arguments]
    calls = [{"id": f"call0000{i}", "type": "function", "function": each} for i, each in enumerate(function)]
    return say("assistant", content, tool_calls=calls)


def result(number, content):
    return say("tool", content, tool_call_id=f"call0000{number}")


PARAMETERS = {"type": "object", "properties": {"town": {"type": "string"}, "days": {"maximum": 7.0}}, "required": []}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": 'In "°C".', "parameters": PARAMETERS}}]
ASK, THANK, WELCOME = say("user", "Is it cold?"), say("user", "Thank you."), say("assistant", "You are welcome.")
THOUGHT = "<think>\nIt is May.\n</think>\n\n"
CONVERSATIONS = {
    "one turn": ([ASK, say("assistant", "It is cold.")], None),
    "system": ([say("system", "Be brief."), ASK, say("assistant", "No."), THANK, WELCOME], None),
    "quick": ([say("system", "/quick"), ASK, say("assistant", "No."), THANK, WELCOME], None),
    "unanswered": ([ASK, say("assistant", "No."), THANK], None),
    "echo": (
        [say("user", "assistant\n"), say("assistant", "assistant\n"), say("user", ""), say("assistant", "")],
        None,
    ),
    "spaces": ([say("user", " Köln?\n"), say("assistant", "Köln: 世界 𝄞 \n\n")], None),
    "thoughts": ([ASK, say("assistant", THOUGHT + "No."), THANK, say("assistant", THOUGHT + "Good.")], None),
    "thoughts apart": ([ASK, say("assistant", "No.", reasoning_content="It is May.")], None),
    "call": (
        [ASK, calling("", {"town": "Köln", "days": 2}), result(0, "3"), say("assistant", "Yes."), THANK, WELCOME],
        TOOLS,
    ),
    "two calls": ([ASK, calling("Wait.", {"town": "A"}, {}), result(0, "3"), result(1, '"4"'), WELCOME], TOOLS),
}


def tokenizer_of(kind):
    tokenizer = Tokenizer(models.BPE())
    if kind == "byte level":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [*map(chr, range(33, 127)), "\n"]
    text = json.dumps(CONVERSATIONS, ensure_ascii=False).replace('"', " ").replace("\\n", "\n")
    size = len(alphabet) + 120
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.add_special_tokens(SPECIAL + ROLES)
    start = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=start)
    return tokenizer


def case(tokenizer, template, messages, tools):
    def apply(**options):
        return tokenizer.apply_chat_template(messages, tools=tools, chat_template=template, **options)

    try:
        whole = apply(return_dict=True, return_assistant_tokens_mask=True)
    except TemplateError as error:
        return {"refusal": str(error)}
    return {
        "text": apply(tokenize=False),
        "tokens": whole["input_ids"],
        "trained": "".join(map(str, whole["assistant_masks"])),
        "prompt": apply(return_dict=True, add_generation_prompt=True)["input_ids"],
    }


def main():
    tokenizers = {kind: tokenizer_of(kind) for kind in ("byte level", "metaspace")}
    cases = []
    for name, (kind, has_tools) in TEMPLATES.items():
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizers[kind], bos_token="<s>", eos_token="</s>")
        template = (Path(__file__).with_suffix("") / f"{name}.jinja").read_text()
        for title, (messages, tools) in CONVERSATIONS.items():
            if has_tools or not tools:
                about = {"template": name, "tokenizer": kind, "conversation": title}
                cases.append(about | case(tokenizer, template, messages, tools))

    def compact(value):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)

    conversations = {
        title: {"messages": messages, "tools": tools} for title, (messages, tools) in CONVERSATIONS.items()
    }
    Path(__file__).with_suffix(".json").write_text(
        f'{{"tokenizers":{compact({kind: json.loads(each.to_str()) for kind, each in tokenizers.items()})},\n'
        f'"conversations":{compact(conversations)},\n"cases":[\n' + ",\n".join(map(compact, cases)) + "\n]}\n"
    )


if __name__ == "__main__":
    with fixed_clock():
        main()
