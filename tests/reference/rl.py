"""Steps of Gymnasium's classic environments, and one update of each algorithm, written with torch.distributions."""

import math

import gymnasium
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical, Normal, TanhTransform

BATCH, SEEN, HIDDEN, DISCOUNT = 12, 3, 8, 0.9

# States are drawn from wider boxes than episodes reach, so that every bound and every ending comes up.
BOXES = {
    "CartPole-v1": [(-2.5, 2.5), (-3, 3), (-0.23, 0.23), (-3, 3)],
    "Pendulum-v1": [(-10, 10), (-8, 8)],
    "Acrobot-v1": [(-3.1, 3.1), (-3.1, 3.1), (-12, 12), (-20, 20)],
    "MountainCar-v0": [(-1.2, 0.6), (-0.07, 0.07)],
}


def steps_of(name):
    environment = gymnasium.make(name)
    environment.action_space.seed(0)
    random = np.random.default_rng(0)
    states, actions, outcomes = [], [], []
    for _ in range(200):
        environment.reset(seed=0)
        states.append(random.uniform(*np.transpose(BOXES[name])).astype(np.float32))
        environment.unwrapped.state = states[-1].astype(np.float64)
        actions.append(environment.action_space.sample())
        seen, reward, terminated, _, _ = environment.step(actions[-1])
        outcomes.append([*seen, reward, terminated])
    arrays = {"states": states, "actions": actions, "outcomes": outcomes, "limit": [environment.spec.max_episode_steps]}
    return {f"{name}.{key}": torch.tensor(np.array(values, dtype=np.float32)) for key, values in arrays.items()}


class Network(nn.Module):
    def __init__(self, inputs, outputs, activation=F.relu):
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(inputs, HIDDEN)])
        self.head = nn.Linear(HIDDEN, outputs)
        self.activation = activation

    def forward(self, *inputs):
        return self.head(self.activation(self.hidden[0](torch.cat(inputs, 1))))


def derive(key, index):
    def scramble(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    return scramble((scramble(key) + (index + 1) * 0x9E3779B97F4A7C15) % 2**64)


def noise(stream, width):
    """What randn number `stream` gives in the first step of a job with the seed 0."""
    key = 0
    for index in [*b"training", 1, stream]:
        key = derive(key, index)
    pairs = [
        (word % 2**24 / 2**24, (word >> 32) % 2**24 / 2**24) for word in (derive(key, i) for i in range(BATCH * width))
    ]
    return torch.tensor([math.sqrt(-2 * math.log(1 - a)) * math.cos(2 * math.pi * b) for a, b in pairs]).view(-1, width)


def dqn(batch):
    model = nn.ModuleDict({"q": Network(SEEN, 4), "target": Network(SEEN, 4)})
    batch["actions"] = torch.randint(4, (BATCH,))
    with torch.no_grad():
        best = model.q(batch["next"]).argmax(1)
        goal = batch["rewards"] + DISCOUNT * (1 - batch["terminated"]) * model.target(batch["next"])[range(BATCH), best]
    return model, [(F.mse_loss(model.q(batch["seen"])[range(BATCH), batch["actions"]], goal) / 2, model.q)]


def ppo(batch, discrete):
    model = nn.ModuleDict(
        {"policy": Network(SEEN, 4 if discrete else 2, torch.tanh), "value": Network(SEEN, 1, torch.tanh)}
    )
    if discrete:
        policy = Categorical(logits=model.policy(batch["seen"]))
    else:
        model.log_std = nn.Parameter(torch.tensor([-0.3, 0.2]))
        policy = torch.distributions.Independent(Normal(model.policy(batch["seen"]), model.log_std.exp()), 1)
    batch["actions"] = policy.sample()
    now = policy.log_prob(batch["actions"])
    before, returns, advantages = now.detach() + 0.4 * torch.randn(BATCH), torch.randn(BATCH), torch.randn(BATCH)
    batch["notes"] = torch.stack([before, returns, advantages], 1)
    ratio = (now - before).exp()
    surrogate = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
    value_loss = F.mse_loss(model.value(batch["seen"]).flatten(), returns)
    return model, [(-surrogate + 0.5 * value_loss - 0.05 * policy.entropy().mean(), model)]


def sac(batch):
    def critics():
        return nn.ModuleList([Network(SEEN + 2, 1), Network(SEEN + 2, 1)])

    model = nn.ModuleDict({"policy": Network(SEEN, 4), "q": critics(), "target": critics()})
    temperature = nn.ParameterList([torch.tensor([-0.7])])
    model.log_temperature = temperature[0]
    batch["actions"] = torch.rand(BATCH, 2) * 2 - 1

    def draw(seen, stream):
        mean, log_std = model.policy(seen).chunk(2, 1)
        raw = mean + log_std.exp() * noise(stream, 2)
        slope = TanhTransform().log_abs_det_jacobian(raw, raw.tanh())
        return raw.tanh(), (Normal(mean, log_std.exp()).log_prob(raw) - slope).sum(1)

    def lower(pair, seen, actions):
        return torch.min(*(critic(seen, actions) for critic in pair)).flatten()

    alpha = model.log_temperature.exp().detach()
    with torch.no_grad():
        actions, logs = draw(batch["next"], 0)
        soft_value = lower(model.target, batch["next"], actions) - alpha * logs
        goal = batch["rewards"] + DISCOUNT * (1 - batch["terminated"]) * soft_value
    critic_loss = sum(F.mse_loss(critic(batch["seen"], batch["actions"]).flatten(), goal) for critic in model.q) / 2
    actions, logs = draw(batch["seen"], 1)
    actor_loss = (alpha * logs - lower(model.q, batch["seen"], actions)).mean()
    temperature_loss = -(model.log_temperature * (logs.detach() - 2)).mean()
    return model, [(critic_loss, model.q), (actor_loss, model.policy), (temperature_loss, temperature)]


def update(name, algorithm, *arguments):
    """Each loss moves only its own module, by plain descent, since Adam's first step would show only signs."""
    batch = {
        "seen": torch.randn(BATCH, SEEN),
        "next": torch.randn(BATCH, SEEN),
        "rewards": 2 * torch.randn(BATCH),
        "terminated": (torch.arange(BATCH) % 3 == 0).float(),
    }
    model, losses = algorithm(batch, *arguments)
    tensors = batch | {f"before.{key}": value.clone() for key, value in model.state_dict().items()}
    for loss, module in losses:
        loss.backward(inputs=list(module.parameters()), retain_graph=True)
    torch.optim.SGD(model.parameters(), lr=1).step()
    tensors |= {f"after.{key}": value for key, value in model.state_dict().items()}
    tensors["loss"] = sum(loss for loss, _ in losses)
    return {f"{name}.{key}": value for key, value in tensors.items()}


def advantages():
    """By the definition: a discounted sum of surprises, up to the episode's end or the rollout's."""
    steps, environments, decay = 9, 3, DISCOUNT * 0.8
    rewards, values, next_values = torch.randn(3, steps, environments)
    ending = torch.multinomial(torch.tensor([3.0, 1, 1]), steps * environments, True).view(steps, environments)
    surprises = rewards + DISCOUNT * next_values * (ending != 1) - values  # 1 terminates, and 2 truncates.
    sums = torch.zeros(steps, environments)
    for first, environment in np.ndindex(steps, environments):
        for step in range(first, steps):
            sums[first, environment] += decay ** (step - first) * surprises[step, environment]
            if ending[step, environment]:
                break
    before = torch.stack([rewards, values, next_values], 2)
    after = torch.stack([rewards, values + sums, (sums - sums.mean()) / sums.std(correction=0)], 2)
    return {"gae.before": before, "gae.ending": ending, "gae.after": after}


def references():
    torch.manual_seed(0)
    tensors = update("dqn", dqn) | update("sac", sac) | advantages()
    tensors |= update("ppo-discrete", ppo, True) | update("ppo-continuous", ppo, False)
    for name in BOXES:
        tensors |= steps_of(name)
    return tensors
