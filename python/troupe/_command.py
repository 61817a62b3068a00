"""The `troupe` command. It runs a script itself, and leaves all else to the native program."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from . import _native
from ._script import Script

PROGRAM = Path(__file__).with_name("bin") / "troupe"
WITH_SCRIPTS = {"run": "train", "coordinator": "coordinator", "agent": "agent"}


def main() -> NoReturn:
    words = sys.argv[1:]
    own = words[: words.index("--")] if "--" in words else words
    scripts = [word for word in own[1:] if word.endswith(".py")]
    if not scripts or own[0] not in WITH_SCRIPTS or {"-h", "--help"} & set(own):
        os.execv(PROGRAM, ["troupe", *words])
    if "PYTHONHASHSEED" not in os.environ:  # Or else list(set(labels)) would be in another order in each process.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    own = [WITH_SCRIPTS[own[0]], *own[1:]]
    own.remove(scripts[0])
    try:
        script = Script.open(Path(scripts[0]), words[len(own) + 2 :])
    except (OSError, _native.InputError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(script.serve(own))
