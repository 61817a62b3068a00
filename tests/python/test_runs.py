"""Starting job files and reading run folders, as from a notebook."""

import os
import signal
from contextlib import suppress

import numpy as np
import pytest
import troupe
from harness import DEADLINE

JOB = """
data = {kind = "environment", name = "CartPole-v1"}
rl = {algorithm = "ppo", rollout = 8}
train = {batch = 64, steps = 1_000_000_000}
eval.episodes = 2
cluster.dead_after = "5min"
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    yield lambda **options: troupe.start(tmp_path / "job.toml", out=tmp_path / "a", device="cpu", threads=1, **options)
    with suppress(troupe.InputError, troupe.JobError):
        troupe.Run(tmp_path / "a").stop()


def test_a_job_outlives_an_interrupt_and_its_caller_and_is_stopped_and_resumed(scratch, start):
    cell = "import troupe; run = troupe.start('job.toml', out='a', device='cpu', threads=1); run.wait()"
    caller = scratch.python("-c", cell)
    run = troupe.Run(scratch.folder / "a")
    scratch.await_training(caller, "a", 1)
    os.killpg(caller.pid, signal.SIGINT)
    caller.expect(-signal.SIGINT, "KeyboardInterrupt")
    with pytest.raises(TimeoutError):
        run.wait(0.1)
    assert run.status().state == "training"
    assert run.log()[0]["step"] == 1

    stopped = run.stop()
    assert stopped.state == run.wait().state == "stopped"
    end = stopped.step + 3
    for _ in range(2):  # A cell may run again.
        assert start(settings={"train": {"steps": np.int64(end)}}).wait(DEADLINE).state == "finished"
    assert [event["step"] for event in run.log("step")] == list(range(1, end + 1))
    assert run.log("eval")[-1]["step"] == end


def test_a_job_that_cannot_start_or_has_failed_raises_with_its_message(start, tmp_path):
    with pytest.raises(troupe.InputError, match=r"optimizer\.rate"):
        start(settings={"optimizer.rate": 0.1})
    script = tmp_path / "script.py"
    script.write_text("import no_such_simulator")
    with pytest.raises(troupe.JobError, match="No module named 'no_such_simulator'"):
        start(script=script)
    with pytest.raises(troupe.JobError, match="finite"):
        start(settings={"optimizer.lr": 1e30}).wait(DEADLINE)


def test_waiting_for_a_killed_job_raises(start):
    run = start()
    os.kill(run.status().pid, signal.SIGKILL)
    with pytest.raises(troupe.JobError, match="the coordinator is gone"):
        run.wait(DEADLINE)


def test_a_log_may_end_in_half_a_line_and_any_other_damage_is_named(tmp_path):
    run = troupe.Run(tmp_path)
    with pytest.raises(troupe.InputError, match="not a run folder"):
        run.log()
    log = tmp_path / "log.jsonl"
    log.write_text('{"event":"step","step":1,"loss":null}\n{"event":"eval","step":1}\n{"event":"st')
    assert run.log() == [{"event": "step", "step": 1, "loss": None}]
    log.write_text(log.read_text() + "\n")
    with pytest.raises(troupe.InputError, match=r"log\.jsonl:3"):
        run.log()
