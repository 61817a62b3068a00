"""Under plain Python, the loop runs in the process that was started."""

import os
import signal

import pytest
import torch
import troupe
from torch import nn


@pytest.fixture
def make_job(scratch):
    def make(model=None, optimizer=torch.optim.AdamW, out="run", **options):
        torch.manual_seed(0)
        model = model or nn.Linear(3, 2)
        options = {"batch": 4, "steps": 6, "out": scratch.folder / out, "device": scratch.device} | options
        optimizer = optimizer(model.parameters())
        return model, optimizer, troupe.Job(model, optimizer, list(torch.randn(10, 3)), **options)

    return make


def train(model, job, until=None):
    for inputs in job:
        if job.step == until:
            break
        job.backward(model(inputs).square().mean())


class Counting(torch.optim.SGD):
    """It keeps state in its groups, and state that is no tensor."""

    def step(self):
        group = self.param_groups[0]
        group["k"] = group.get("k", 0) + 1
        for parameter in group["params"]:
            seen = self.state[parameter].setdefault("seen", {"norms": []})["norms"]
            seen.append((parameter.grad.norm().item(), torch.tensor(2, dtype=torch.int64)))
            parameter.data -= parameter.grad * seen[0][0] / group["k"] / seen[0][1]


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.Adagrad, torch.optim.NAdam, Counting])
def test_leaving_the_loop_saves_and_the_same_job_goes_on(make_job, optimizer):
    calm, _, job = make_job(optimizer=optimizer, out="calm")
    train(calm, job)
    model, _, job = make_job(optimizer=optimizer)
    train(model, job, until=4)
    model, _, job = make_job(optimizer=optimizer)
    steps = []
    for inputs in job:
        steps.append(job.step)
        job.backward(model(inputs).square().mean())
    assert steps == [4, 5, 6]
    assert torch.equal(model.weight, calm.weight)


def test_drop_last_spares_batch_norm_a_lone_sample(make_job):
    model, _, job = make_job(nn.BatchNorm1d(3), batch=3, steps=None, epochs=2, drop_last=True)
    turns = []
    for inputs in job:
        turns.append(len(inputs))
        job.backward(model(inputs).square().mean())
    assert turns == [3] * 6


def test_another_learning_rate_is_refused_on_resuming(make_job, capfd):
    model, _, job = make_job()
    train(model, job, until=4)
    model, _, job = make_job(optimizer=lambda parameters: torch.optim.AdamW(parameters, lr=0.5))
    with pytest.raises(SystemExit, match="2"):
        train(model, job)
    assert "lr=0.5" in capfd.readouterr().err


def test_evaluation_has_no_gradients_and_gives_each_module_its_mode_back(make_job, scratch):
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.Dropout().eval())
    _, _, job = make_job(model, valid=list(torch.ones(5, 3)), metrics={"first": "min"})
    for inputs in job:
        assert torch.is_grad_enabled() == model[1].training == job.training
        assert not model[2].training
        job.backward(model(inputs).sum())
        job.log(first=inputs[:, 0].sum())
    assert scratch.events("run", "eval")[-1]["first"] == 1


def set_rate(optimizer):
    optimizer.param_groups[0]["lr"] = 0.1


def weight_of(optimizer):
    return optimizer.param_groups[0]["params"][0]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda job, loss, optimizer: loss.backward(), "in place of loss.backward"),
        (lambda job, loss, optimizer: optimizer.step(), "steps the optimizer"),
        (lambda job, loss, optimizer: None, "must call job.backward"),
        (lambda job, loss, optimizer: job.backward(loss.expand(2)), "one element"),
        (lambda job, loss, optimizer: job.log(other=1), "not among the job's metrics"),
        (lambda job, loss, optimizer: [job.backward(loss), job.backward(loss)], "twice"),
        (lambda job, loss, optimizer: [job.backward(loss), set_rate(optimizer)], "give troupe.Job a scheduler"),
        (lambda job, loss, optimizer: [job.backward(loss), weight_of(optimizer).detach().clamp_(0)], "changed weight"),
    ],
)
def test_a_habit_of_plain_loops_is_refused_with_what_to_do(make_job, mistake, words):
    model, optimizer, job = make_job()
    with pytest.raises(troupe.InputError, match=words):
        for inputs in job:
            mistake(job, model(inputs).sum(), optimizer)


def test_unfreezing_in_the_loop_is_refused(make_job):
    model = nn.Linear(3, 2)
    model.bias.requires_grad_(False)
    _, _, job = make_job(model)
    with pytest.raises(troupe.InputError, match="unfrozen"):
        for inputs in job:
            job.backward(model.requires_grad_(job.step > 0)(inputs).sum())


def test_a_hook_of_the_optimizer_may_move_a_buffer(make_job):
    model, optimizer, job = make_job(nn.Sequential(nn.Linear(3, 2)))
    model.register_buffer("steps", torch.zeros(()))
    optimizer.register_step_post_hook(lambda *_: model.steps.add_(1))
    train(model, job)
    assert model.steps == 6


def test_a_micro_batch_without_targets_costs_no_step(make_job, scratch):
    model, _, job = make_job(micro_batch=1)
    for inputs in job:
        targets = torch.tensor([-100 if job.indices[0] == 3 else 1], device=job.device)
        count = (targets >= 0).sum()
        job.backward(nn.functional.cross_entropy(model(inputs), targets) * count, count)
    assert [step.get("skipped", False) for step in scratch.events("run", "step")] == [False] * 6


def test_loaders_do_not_share_a_file_that_the_data_set_opens_late(scratch):
    class Lazy:
        opener = None

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.opener = self.opener or os.getpid()
            return self.opener == os.getpid()

    model = nn.Linear(1, 1)
    job = troupe.Job(model, torch.optim.SGD(model.parameters()), Lazy(), batch=4, loaders=2, out=scratch.folder / "run")
    for is_own in job:
        assert is_own.all()
        job.backward(model.weight.sum())


def test_an_exception_saves_though_the_script_still_holds_the_iterator(scratch):
    scratch.write(inside="assert job.step < 3")
    script = scratch.folder / "train.py"
    script.write_text(
        script.read_text().replace("for inputs, targets in job:", "held = iter(job)\nfor inputs, targets in held:")
    )
    scratch.python("train.py").expect(1, "AssertionError", "step 2 is saved")


def test_bad_arguments_are_refused_by_name(make_job):
    for options, words in [
        ({"batch": 0}, "train.batch"),
        ({"exact": True}, "micro_batch"),
        ({"metrics": ["a"]}, "max"),
    ]:
        with pytest.raises(ValueError, match=words):
            make_job(**options)


def test_a_script_stops_at_a_breakpoint_and_saves_on_ctrl_c(scratch):
    scratch.write(
        "import io, pdb; typed = io.StringIO('p os.getpid()\\n' + 'c\\n' * 5)",
        "job.step == 2 and pdb.Pdb(stdin=typed, stdout=sys.stdout, nosigint=True).set_trace()",
    )
    script = scratch.python("-u", "train.py")
    assert scratch.await_training(script, "runs/train-1", 1) == [script.pid]
    os.killpg(script.pid, signal.SIGINT)
    script.expect(75, f"(Pdb) {script.pid}", 'out="runs/train-1"')
    assert list(scratch.folder.glob("runs/train-1/checkpoints/step-*"))
