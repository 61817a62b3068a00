"""Checks that `troupe show` gives transformers' tokens and masks with the published templates that TRL carries.

TRL has each template as published, and again with `{% generation %}`. Troupe gets the first, and the second gives the
mask. The tokenizer is SmolLM2's, with each template's special tokens added.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from chat_templates import CONVERSATIONS
from jinja2 import TemplateError
from jinja_cases import fixed_clock
from transformers import PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = Path(str(distribution("trl").locate_file("trl/chat_templates")))
WITH_TOOLS = ["llama3_1", "llama3_2", "qwen2_5", "qwen3"]
WITHOUT_TOOLS = ["smollm2", "llama3", "qwen2", "mistral", "gemma", "gemma3", "phi3", "phi3_5"]
JOB = """
model = {kind = "gpt2", layers = 1, heads = 1, width = 8, context = 1024}
data = {kind = "chat", path = "chats.jsonl", tokenizer = "tokenizer"}
train = {batch = 1, steps = 1}
"""


def shown(folder, tokenizer, conversations):
    tokenizer.save_pretrained(folder / "tokenizer")
    (folder / "chats.jsonl").write_text("".join(json.dumps(each) + "\n" for each in conversations))
    (folder / "job.toml").write_text(JOB)
    command = [sys.argv[1], "show", folder / "job.toml", "--json", "--samples", str(len(conversations))]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def expected(tokenizer, marked, messages, tools):
    """None if the template refuses the conversation. It has no mask where the marked template gives other tokens."""
    try:
        tokens = tokenizer.apply_chat_template(messages, tools=tools, return_dict=True)["input_ids"]
    except TemplateError:
        return None
    other = tokenizer.apply_chat_template(
        messages, tools=tools, chat_template=marked, return_dict=True, return_assistant_tokens_mask=True
    )
    if other["input_ids"] != tokens:
        return {"tokens": tokens}
    # TRL also marks what follows the end of turn: a line feed, and Phi-3's end of text.
    special, mask, has_ended = tokenizer.added_tokens_decoder, [], False
    for token, is_marked in zip(tokens, other["assistant_masks"], strict=True):
        mask.append(bool(is_marked) and not has_ended)
        has_ended = is_marked and (has_ended or token in special)
    return {"tokens": tokens, "trained": mask}


def agrees(name, folder):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(MODEL)
    tokenizer.chat_template = (TEMPLATES / f"{name}.jinja").read_text()
    tokenizer.add_tokens(sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_turn>", tokenizer.chat_template))), True)
    marked = (TEMPLATES / f"{name}_training.jinja").read_text()
    cases = [
        ({"messages": messages, "tools": tools}, theirs)
        for title, (messages, tools) in CONVERSATIONS.items()
        if title != "echo"  # Its last answer is empty, which a job does not train on.
        and (name in WITH_TOOLS or not tools)
        and (theirs := expected(tokenizer, marked, messages, tools))
    ]
    all_ours = shown(folder, tokenizer, [conversation for conversation, _ in cases])
    wrong = sum(ours | theirs != ours for ours, (_, theirs) in zip(all_ours, cases, strict=True))
    masks = sum("trained" in theirs for _, theirs in cases)
    print(f"template {name}: {wrong} of {len(cases)} conversations differ; {masks} have a mask", flush=True)
    return wrong == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, fixed_clock():
        results = [agrees(name, Path(scratch)) for name in WITH_TOOLS + WITHOUT_TOOLS]
    sys.exit(not all(results))
