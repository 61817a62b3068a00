"""Scripts that call troupe.main."""

import json
import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import troupe
from gymnasium import spaces
from harness import free_address
from troupe._simulation import Simulation

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "gymnasium"

# Its episodes are longer than a rollout, and it goes wrong as the file `fault` says.
WALK = """
import ctypes, pathlib, gymnasium, numpy as np, troupe
fault = pathlib.Path("fault").read_text() if pathlib.Path("fault").exists() else ""

class Walk(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.normal(size=1), 0
        return self.place, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 20 and fault == "raises":
            raise KeyError("no licence")
        if self.steps == 20 and fault == "holds the GIL":
            ctypes.PyDLL(None).sleep(3600)
        self.place = self.place + action + self.np_random.normal()
        return self.place, -abs(self.place), False, self.steps == 37, {}

    def render(self):
        return np.zeros((240, 250, 3), np.uint8)

troupe.main(environment=Walk)
"""

WALK_JOB = """
rl = {algorithm = "ppo", environments = 4, acting_batch = 1, rollout = 8, epochs = 1}
train = {batch = 16, micro_batch = 4, exact = true, steps = 1_000_000_000}
eval.episodes = 2
cluster.dead_after = "5min"
"""

REWARD = """
import signal, sys, time, troupe

def score(answer):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)  # As checkers with a time limit do, which needs the main thread.
    assert "torch" not in sys.modules
    assert answer.expected == str(answer.record["answer"]) and answer.tokens in range(1, 5)
    return {}

troupe.main(reward=score)
"""

REWARD_JOB = """
model = {kind = "llama", layers = 1, width = 32, heads = 2}
data = {kind = "prompts", path = "prompts.jsonl", valid = 0.2}
rl = {algorithm = "grpo", group = 16, answer_tokens = 4}
train = {batch = 5, steps = 60}
optimizer.lr = 0.01
"""


def write_walk(scratch):
    (scratch.folder / "script.py").write_text(WALK)
    (scratch.folder / "job.toml").write_text(WALK_JOB)


def write_reward(scratch, reward):
    (scratch.folder / "script.py").write_text(REWARD.format(reward))
    (scratch.folder / "job.toml").write_text(REWARD_JOB)
    records = [{"prompt": str(5 * i), "answer": i, "wanted": "0123456789"} for i in range(40)]
    (scratch.folder / "prompts.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def train(scratch, out, *flags):
    return scratch.python("script.py", "train", "job.toml", "--out", out, "--device", scratch.device, *flags)


def test_ppo_learns_the_example_and_its_policy_is_exported(scratch):
    script = EXAMPLE / "acrobot.py"
    shorter = ["--set", "rl.environment_steps=25000", "--set", "eval.episodes=8", "--threads", 1]
    scratch.python(script, "train", EXAMPLE / "job.toml", "--out", "a", *shorter).expect(0)
    # At random, nearly every episode lasts for all of its 500 steps.
    assert scratch.events("a", "eval")[-1]["return"] > -200
    assert "max_steps = 500" in (scratch.folder / "a/job.toml").read_text()
    scratch.python(script, "export", "a", "--to", "policy").expect(0)
    assert (scratch.folder / "policy/model.safetensors").exists()


def test_a_kill_an_edit_and_ctrl_c_change_no_byte(scratch):
    write_walk(scratch)
    job = train(scratch, "a", "--workers", 2)
    victim = scratch.await_training(job, "a", 2)[1]
    (scratch.folder / "script.py").write_text("raise SystemExit")
    os.kill(victim, signal.SIGKILL)
    job.until(lambda: any(event["change"] == "lost" for event in scratch.events("a", "members")))
    scratch.await_training(job, "a", 2)
    os.killpg(job.pid, signal.SIGINT)
    assert "Traceback" not in job.expect(75).output

    write_walk(scratch)
    end = f"train.steps={scratch.events('a', 'step')[-1]['step'] + 5}"
    for process in [train(scratch, "a", "--set", end), train(scratch, "calm", "--set", end)]:
        assert "warning" not in process.expect(0).output
    assert (scratch.folder / "a/model.sha256").read_text() == (scratch.folder / "calm/model.sha256").read_text()

    scratch.python("script.py", "eval", "a", "--episode", "a.gif", "--set", "data.max_steps=3").expect(0)
    assert (scratch.folder / "a.gif").read_bytes()[:10] == b"GIF89a" + bytes([250, 0, 240, 0])


def test_a_faulty_environment_is_shown_once_and_loses_no_step(scratch):
    write_walk(scratch)
    flags = ["--set", "train.steps=8", "--set", "rl.timeout=5s", "--set", "eval.every=8"]
    (scratch.folder / "fault").write_text("raises")
    job = train(scratch, "a", "--workers", 2, *flags)
    job.expect(1, "in step 20 of the episode with the seed", 'raise KeyError("no licence")')
    assert job.output.count("Traceback") == 1
    assert (scratch.folder / "a/checkpoints/step-4").exists()  # Two turns of two steps have ended.

    (scratch.folder / "fault").write_text("holds the GIL")
    job = train(scratch, "a", *flags)
    evaluation = scratch.python("script.py", "eval", "job.toml", *flags)
    for process in [job, evaluation]:
        process.expect(1, "in step 20", "has not returned within rl.timeout")

    (scratch.folder / "fault").unlink()
    train(scratch, "a", *flags).expect(0)
    assert [event["step"] for event in scratch.events("a", "step")] == list(range(1, 9))


def test_an_agent_with_another_script_is_refused(scratch):
    write_walk(scratch)
    (scratch.folder / "other.py").write_text(WALK + "# Another.")
    token = scratch.folder / "token"
    token.write_text("a token that only this test knows")
    token.chmod(0o600)
    meeting = [free_address(), "--token-file", token]
    job = scratch.python(
        "script.py", "coordinator", "job.toml", "--out", "a", "--set", "train.steps=2", "--listen", *meeting
    )
    scratch.python("other.py", "agent", "--device", scratch.device, "--join", *meeting).expect(2, "script")
    scratch.python("script.py", "agent", "--device", scratch.device, "--join", *meeting).expect(0)
    job.expect(0)


def test_grpo_raises_a_reward_of_python(scratch):
    write_reward(scratch, 'answer.text != "" and answer.text[0] in answer.record["wanted"]')
    train(scratch, "a", "--threads", 1).expect(0)
    assert scratch.events("a", "step")[0]["return"] < 0.2
    assert scratch.events("a", "eval")[-1]["return"] == 1


@pytest.mark.parametrize(
    ("reward", "words"),
    [("1 / 0", "ZeroDivisionError"), ("None", "returned None, expected a number"), ("time.sleep(3600)", "rl.timeout")],
)
def test_a_faulty_reward_is_named_with_its_prompt(scratch, reward, words):
    write_reward(scratch, reward)
    scratch.python("script.py", "eval", "job.toml", "--set", "rl.timeout=3s").expect(1, "prompts.jsonl:", words)


class Echo(gymnasium.Env):
    """It always shows the same, and keeps its last action."""

    def __init__(self, observation_space=None, action_space=None, seen=0):
        self.observation_space = observation_space or spaces.Discrete(2)
        self.action_space, self.seen = action_space or spaces.Discrete(2), seen

    def reset(self, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        self.action = action
        return self.seen, 0, False, False, {}


def simulation_of(environment, max_steps=None, replays=True):
    return Simulation(lambda: environment, max_steps, replays)


@pytest.mark.parametrize(
    ("given", "taken", "axes"),
    [
        ((8, 9), (1, 8, 9), (0, 1)),
        ((8, 9, 3), (3, 8, 9), (2, 0, 1)),
        ((4, 8, 9), (4, 8, 9), (0, 1, 2)),
        ((2, 8, 9, 3), (6, 8, 9), (0, 3, 1, 2)),
    ],
)
def test_images_get_their_channels_first(given, taken, axes):
    image = np.random.default_rng(0).integers(256, size=given, dtype=np.uint8)
    simulation = simulation_of(Echo(spaces.Box(0, 255, given, np.uint8), seen=image))
    assert simulation.shape == taken
    assert simulation.reset(0) == image.transpose(axes).tobytes()


def test_other_observations_are_flattened_and_actions_lie_in_their_space():
    space = spaces.Dict(cell=spaces.Discrete(3), place=spaces.Box(0, 9, (2,)))
    choosing = Echo(space, spaces.Discrete(300, start=-1), seen={"cell": 1, "place": [7, 8]})
    assert np.frombuffer(simulation_of(choosing).step(299)[0], np.float32).tolist() == [0, 1, 0, 7, 8]
    assert choosing.action == 298

    steering = Echo(action_space=spaces.Box(0, 0.1, (1, 2), np.float64))
    simulation_of(steering).step(np.float32([0, 0.1]).tobytes())
    assert steering.action.tolist() == [[0, 0.1]]


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        (Echo(action_space=spaces.MultiDiscrete([2, 2])), "action space is MultiDiscrete"),
        (Echo(action_space=spaces.Box(-np.inf, 1)), "action space is Box"),
        (Echo(spaces.Sequence(spaces.Discrete(2))), "observation space is Sequence"),
        (gymnasium.make_vec("CartPole-v1"), "expected one gymnasium.Env"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(environment, words):
    with pytest.raises(troupe.InputError, match=words):
        simulation_of(environment)


def test_a_job_may_only_lower_the_step_limit_of_the_spec():
    simulation_of(gymnasium.make("CartPole-v1"), max_steps=500)
    with pytest.raises(troupe.InputError, match="after 500 steps"):
        simulation_of(gymnasium.make("CartPole-v1"), max_steps=501)


def test_one_environment_cannot_serve_as_two():
    environment = Echo()
    simulation_of(environment)
    with pytest.raises(troupe.InputError, match="same one twice"):
        simulation_of(gymnasium.Wrapper(environment))


def test_replaying_is_bounded_and_warns_if_it_goes_another_way(capsys):
    assert simulation_of(Echo(), max_steps=10**7).state_bytes == simulation_of(Echo(), replays=False).state_bytes == 0
    first = simulation_of(Echo(seen=0))
    first.reset(5)
    first.step(1)
    simulation_of(Echo(seen=0)).load(first.save())
    assert capsys.readouterr().err == ""
    simulation_of(Echo(seen=1)).load(first.save())
    assert "went another way" in capsys.readouterr().err
