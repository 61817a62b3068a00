"""Trains Stable-Baselines3 with the hyperparameters of a Troupe run's job.toml, and prints how long learning took."""

import json
import math
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


def make_model(job: dict[str, Any]) -> Any:
    rl, train, rate = job["rl"], job["train"], job["optimizer"]["lr"]
    environments = make_vec_env(job["data"]["name"], rl["environments"], seed=job["seed"])
    if rl["normalize"]:
        environments = VecNormalize(environments, norm_reward=False)
    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[job["model"]["activation"]]
    network = {"net_arch": job["model"]["hidden"], "activation_fn": activation}
    shared = {
        "policy": "MlpPolicy",
        "env": environments,
        "learning_rate": {"constant": rate, "linear": lambda left: left * rate}[job["schedule"]["kind"]],
        "batch_size": train["batch"],
        "gamma": rl["discount"],
        "policy_kwargs": network | {"optimizer_kwargs": {"fused": True}},
        "seed": job["seed"],
        "device": "cpu",
    }
    if rl["algorithm"] == "ppo":
        return PPO(
            n_steps=rl["rollout"],
            n_epochs=rl["epochs"],
            gae_lambda=rl["gae_lambda"],
            clip_range=rl["clip_range"],
            ent_coef=rl["entropy_weight"],
            vf_coef=rl["value_weight"],
            max_grad_norm=train.get("clip", math.inf),
            **shared,
        )
    shared |= {
        "buffer_size": rl["buffer"],
        "learning_starts": rl["warmup"],
        "train_freq": rl["rollout"],
        "gradient_steps": rl["updates"],
    }
    if rl["algorithm"] == "sac":
        return SAC(tau=rl["target_rate"], target_entropy=rl["target_entropy"], **shared)
    return DQN(
        target_update_interval=rl["target_every"] * rl["rollout"] * rl["environments"] // rl["updates"],
        exploration_fraction=rl["exploration_steps"] / rl["environment_steps"],
        exploration_final_eps=rl["final_epsilon"],
        max_grad_norm=train.get("clip", math.inf),
        **shared,
    )


def main() -> None:
    job_file, steps, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    model = make_model(tomllib.loads(Path(job_file).read_text()))
    began = time.perf_counter()
    model.learn(int(steps))
    print(json.dumps({"event": "learnt", "seconds": time.perf_counter() - began, "steps": model.num_timesteps}))


if __name__ == "__main__":
    main()
