"""PPO learns to swing up Gymnasium's Acrobot, which counts as solved at a return of -100.

pip install "gymnasium[classic-control]"
python examples/gymnasium/acrobot.py train examples/gymnasium/job.toml --out runs/acrobot
python examples/gymnasium/acrobot.py eval runs/acrobot --episode acrobot.gif
"""

import gymnasium
import troupe

troupe.main(environment=lambda: gymnasium.make("Acrobot-v1"))
