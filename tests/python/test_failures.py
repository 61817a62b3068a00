"""Whatever dies, a job ends with the same bytes; and what is wrong in a script is told once."""

import os
import signal

import pytest
from harness import free_address

KILLS = int(os.environ.get("TROUPE_TEST_KILLS", "2"))


def test_kills_and_a_restarted_coordinator_change_no_byte(scratch):
    scratch.write("options['loaders'] = 1 if 'agent' in os.environ.get('ROLE', '') else 0")
    (scratch.folder / "token").touch(0o600)
    (scratch.folder / "token").write_text("a token that only this test knows")
    link = [free_address(), "--token-file", "token"]

    def coordinate():
        return scratch.troupe("coordinator", "train.py", "--out", "run", "--listen", *link)

    coordinator = coordinate()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLE", "agent")  # So its workers load in other processes, and the calm run's does not.
        agent = scratch.troupe("agent", "train.py", "--workers", 3, "--device", scratch.device, "--join", *link)
    for kill in range(KILLS):
        os.kill(scratch.await_training(coordinator, "run", 3)[kill % 3], signal.SIGKILL)
        if kill == KILLS // 2:
            coordinator.kill()
            coordinator.wait()
            coordinator = coordinate()
    scratch.await_training(coordinator, "run", 3)

    scratch.write("# Another script.", name="other.py")
    scratch.troupe("agent", "other.py", "--device", scratch.device, "--join", *link).expect(
        2, "refused", "with script", "PyTorch"
    )
    coordinator.terminate()
    coordinator.expect(75)
    agent.wait(60)
    scratch.expect_undisturbed("run")


def test_slurms_tasks_form_a_cluster_that_saves_on_the_warning_signal(scratch, monkeypatch):
    scratch.write()
    for name, value in {"JOB_ID": "7", "STEP_NUM_TASKS": "2", "STEP_NUM_NODES": "2"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)

    def start(*flags):
        for rank in "01":
            monkeypatch.setenv("SLURM_PROCID", rank)
            yield scratch.run("run", 1, "--interface", "lo", *flags)

    tasks = list(start())
    scratch.await_training(tasks[0], "run", 2)
    for task in tasks:
        task.send_signal(signal.SIGUSR1)
    assert not any("after the loop" in task.expect(75).output for task in tasks)

    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    tasks = list(start("--set", f"train.steps={scratch.events('run', 'step')[-1]['step'] + 3}"))
    assert ["after the loop" in task.expect(0).output for task in tasks] == [True, False]


def test_ctrl_c_saves_and_an_edit_of_the_script_does_not_reach_a_running_job(scratch):
    scratch.write()
    job = scratch.run("run", 2)
    pids = scratch.await_training(job, "run", 2)
    (scratch.folder / "train.py").write_text("half a thought")
    os.kill(pids[0], signal.SIGKILL)
    job.until(lambda: pids[0] not in scratch.await_training(job, "run", 2))
    os.killpg(job.pid, signal.SIGINT)
    assert "Traceback" not in job.expect(75, "Ctrl-C").output
    scratch.write()
    scratch.expect_undisturbed("run")


def test_an_exception_shows_its_traceback_once_and_the_state_is_saved(scratch):
    scratch.write(inside="assert job.step != 5, 'no fives'")
    output = scratch.run("run", 2).expect(1, "the worker with pid", "in step 5", "train.py", "step 4 is saved").output
    assert output.count("Traceback") == output.count("AssertionError: no fives") == 1
    assert "after the loop" not in output
    scratch.write()
    scratch.expect_undisturbed("run")


def test_a_finished_run_goes_on_with_another_rate_and_leaves_its_optimizer_to_the_script(scratch):
    after = "print('the optimizer has made', int(optimizer.state[model[0].bias]['step']))"
    scratch.write(after=after)
    scratch.run("first", 1, "--set", "train.steps=2").expect(0, "the optimizer has made 2")
    scratch.write("optimizer.param_groups[0].update(lr=0.5, initial_lr=0.5)", after=after)
    scratch.run("run", 1, "--from", "first", "--set", "train.steps=3").expect(0, "the optimizer has made 3")
    assert scratch.events("run", "step")[-1]["lr"] == pytest.approx(0.5 * 0.999**2)


def test_a_loop_that_holds_the_gil_is_not_taken_for_dead(scratch):
    scratch.write("import ctypes", "ctypes.PyDLL(None).sleep(7 * (job.step == 2))")
    scratch.run(
        "run", 1, "--set", "train.steps=2", "--set", "train.micro_batch=20", "--set", "cluster.dead_after=5s"
    ).expect(0)
    assert [event["change"] for event in scratch.events("run", "members")] == ["joined"]


@pytest.mark.parametrize(
    ("before", "inside", "code", "words"),
    [
        ("1 / 0", "", 1, "ZeroDivisionError"),
        ("", "inputs = inputs[:, 1:]", 2, "shapes cannot be multiplied"),
        ("model[0].bias.data += os.getpid()", "", 2, "other first weights"),
    ],
)
def test_a_fault_at_the_start_is_told_once(scratch, before, inside, code, words):
    scratch.write(before, inside)
    assert scratch.run("run", 2).expect(code).output.count(words) == 1
