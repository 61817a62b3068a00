"""Runs all commands of the README and the first example of each page, as the pages have them, and follows the links.

A page's first example is its blocks of code up to the first that has commands.
"""

import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import Process, free_address
from manual_files import make_files

ROOT = Path(__file__).resolve().parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Example:
    given: dict[str, str] = field(default_factory=dict)  # The page's names for files of manual_files.py.
    says: str = ""  # A pattern for what the commands print.
    saved_as: dict[str, str] = field(default_factory=dict)  # By a block's language, where that is not as in SAVED_AS.
    settings: str = ""  # More flags to shorten training with.


SAVED_AS = {"toml": "job.toml", "python": "train.py"}  # A block is added to the end of a file that is given.
TABLE_JOB = {"job.toml": "table.toml", "table.csv": "table.csv"}
TEXT_JOB = {"job.toml": "text.toml", "articles.jsonl": "articles.jsonl"}
NEW_TABLE = {"data/train.csv": "table.csv", "new-rows.csv": "table.csv"}
EXAMPLES = {
    "README.md": Example(
        NEW_TABLE | {"train.py": "model.py", "data/train.jsonl": "chats.jsonl", "examples": "examples"},
        says="line,label,probability",
    ),
    "between-runs.md": Example(TABLE_JOB | {"runs/a": "runs/table"}, says="step 1 of"),
    "chat-templates.md": Example({"job.toml": "chat.toml", "chats.jsonl": "chats.jsonl"}, says="### Assistant:"),
    "chat.md": Example({"train.jsonl": "chats.jsonl"}, saved_as={"json": "train.jsonl"}, says="trained +.card"),
    "clusters.md": Example(TABLE_JOB, says="4 workers"),
    "commands.md": Example(says="return"),
    "encoders.md": Example({"tickets.csv": "tickets.csv", "new-tickets.csv": "tickets.csv"}, says="label,probability"),
    "failures.md": Example(TABLE_JOB, says="2 workers"),
    "fine-tuning.md": Example({"chats.jsonl": "chats.jsonl"}, saved_as={"json": "chats.jsonl"}, says="I lost my card"),
    "fp8.md": Example(TEXT_JOB, says="FP8"),
    "generating.md": Example({"runs/a": "runs/chat", "questions.txt": "questions.txt"}, says="finish_reason"),
    "gguf.md": Example({"runs/chat": "runs/chat"}),
    "grpo.md": Example({"examples": "examples", "examples/sums/data/sums.csv": "sums.csv"}, says="answer_length"),
    "images.md": Example({"photos": "photos", "new-photos": "photos/cat"}, says="file,label,probability"),
    "job-file.md": Example({"data/fashion-mnist": "idx"}, says="accuracy"),
    "memory.md": Example(says="fully_sharded"),
    "metrics.md": Example(TABLE_JOB, says="confusion_matrix"),
    "models.md": Example({"job.toml": "chat-without-model.toml", "chats.jsonl": "chats.jsonl"}, says="perplexity"),
    "monitoring.md": Example(TABLE_JOB, says=r"http://127\.0\.0\.1"),
    "platforms.md": Example(says="ok +cpu"),
    "predicting.md": Example({"runs/a": "runs/tickets", "tickets.csv": "tickets.csv"}),
    "python.md": Example(saved_as={"python": "acrobot.py"}, settings="--set eval.episodes=1 --set data.max_steps=10"),
    "pytorch.md": Example(says="3 workers"),
    "quantization.md": Example({"runs/gpt2": "runs/text"}, says="ROMEO:"),
    "reinforcement-learning.md": Example({"examples": "examples"}, says="return"),
    "scaling.md": Example(TEXT_JOB, says="allreduce"),
    "table-model.md": Example(NEW_TABLE, says="line,label,probability"),
    "tables.md": Example({"houses.csv": "houses.csv"}, says="rmse"),
    "text.md": Example({"articles.jsonl": "articles.jsonl", "gpt2": "gpt2"}, says="Once upon a time"),
}

# What cannot run here, with the test that covers it or with the reason.
OTHER_PAGES = {
    "api.md": "tests/system/tutorial_test.cpp runs the program that its blocks make",
    "architecture.md": "it has no example",
    "building.md": "its commands are those of ./dev",
    "deploying.md": "tests/system/deploy_test.cpp has srun, sbatch, the manifests and the units",
    "installing.md": "tests/package/package_test.py installs the archive and the wheel",
    "libtorch.md": "tests/package/package_test.py builds and runs examples/libtorch",
    "ops.md": "it has no commands; tests/ops/ops_test.cpp holds its table to the headers",
    "performance.md": "its commands are benchmarks",
    "vision.md": "it has no commands; tests/ops/vision_test.cpp has the ops of its example",
}
OTHER_COMMANDS = {
    "./dev": "it builds and downloads",
    "pip": "tests/package/package_test.py installs the wheel",
    "llama-cli": "tests/reference/round_trip_gguf.py loads the exports in llama.cpp",
}
COMMANDS = {"troupe", "python", "export", "(umask"}

# A job gets two steps on the CPU. One agent brings all the workers that it waits for.
SHELL = """
set -e -o pipefail
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
export HF_HUB_OFFLINE=1 HF_HUB_CACHE='{files}/hub' XDG_CACHE_HOME='{files}/cache' TROUPE_SLURM=off OMP_NUM_THREADS=1
exec <<<'Where is my card?'
python() {{
  case " $* " in
    *" train "* | *" run "*) '{python}' "$@" --set train.steps=2 {settings} --device cpu --threads 1 ;;
    *" coordinator "*) '{python}' "$@" --set train.steps=2 & ;;
    *" agent "*) '{python}' "$@" --device cpu --threads 1 --workers {workers} && wait $! ;;
    *) '{python}' "$@" ;;
  esac
}}
troupe() {{ python -m troupe "$@"; }}
"""


def example_of(name):
    """The language and the text of each block."""
    blocks = BLOCK.findall(PAGES[name].read_text())
    return blocks if name == "README.md" else blocks[: [language for language, _ in blocks].index("sh") + 1]


def commands_in(blocks):
    """Those that can run here, with every address on loopback."""
    text = "".join(text for language, text in blocks if language == "sh").replace("\\\n", "")
    text = re.sub(r"(--listen|--join) \S+", rf"\1 {free_address()}", text)
    text = re.sub(r"--metrics \S+", "--metrics 127.0.0.1:0", text)
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    assert {line.split()[0] for line in lines} <= COMMANDS | OTHER_COMMANDS.keys()
    return "\n".join(line for line in lines if line.split()[0] in COMMANDS)


def lay_out(folder, example, blocks, files):
    for name, source in example.given.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (files / source).is_dir() else shutil.copy)(files / source, folder / name)
    for language, text in blocks:
        if language not in ("sh", ""):
            with (folder / (SAVED_AS | example.saved_as)[language]).open("a") as file:
                file.write(text)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    make_files(folder, ROOT / "examples")
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_as_its_page_has_it(name, files, scratch):
    example, blocks = EXAMPLES[name], example_of(name)
    lay_out(scratch.folder, example, blocks, files)
    commands = commands_in(blocks)
    workers = max(map(int, re.findall(r"--min-workers (\d+)", commands)), default=1)
    script = SHELL.format(python=sys.executable, files=files, settings=example.settings, workers=workers) + commands
    shell = Process(["bash", "-c", script], scratch.folder, scratch.folder / "output.txt")
    scratch.processes.append(shell)
    shell.expect(0)

    assert re.search(example.says, shell.output), shell.output
    for run in re.findall(r"--out (\S+)", commands):
        assert scratch.events(run, "step")[-1]["step"] == 2
        assert (scratch.folder / run / "model.safetensors").exists()
    for folder in re.findall(r"--to (\S+)", commands):
        assert list((scratch.folder / folder).glob("model.*"))
    for file in re.findall(r"(?:>|--episode) ([\w.]+)", commands):
        assert (scratch.folder / file).stat().st_size > 0


def test_every_page_is_run_or_has_a_reason():
    assert sorted([*EXAMPLES, *OTHER_PAGES]) == sorted(PAGES)
    for reason in [*OTHER_PAGES.values(), *OTHER_COMMANDS.values()]:
        for test in re.findall(r"tests/\S+", reason):
            assert (ROOT / test).exists()


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def links_of(page):
    """The file and the anchor of each link within the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in parts]


def anchors_of(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in [*PAGES.values(), ROOT / "CHANGELOG.md"]
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_index_of_the_readme_has_every_page():
    index = PAGES["README.md"].read_text().partition("\n## Manual\n")[2]
    assert set(re.findall(r"\(docs/([\w-]+\.md)", index)) == PAGES.keys() - {"README.md"}
