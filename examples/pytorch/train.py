"""An ordinary PyTorch loop, which tells crosses from boxes in noisy pictures that it draws itself.

python examples/pytorch/train.py
troupe run examples/pytorch/train.py --out runs/pytorch --workers 3
"""

import torch
import torch.nn.functional as F
import troupe
from torch import nn
from torch.utils.data import TensorDataset


def pictures(count: int) -> TensorDataset:
    images, labels = torch.randn(count, 1, 16, 16), torch.randint(2, (count,))
    for image, is_box, (top, left) in zip(images, labels.tolist(), torch.randint(9, (count, 2)).tolist(), strict=True):
        shape = image[0, top : top + 7, left : left + 7]
        lines = [0, 6] if is_box else [3]
        shape[lines] += 1.5
        shape[:, lines] += 1.5
    return TensorDataset(images, labels)


torch.manual_seed(0)
train, valid = pictures(4096), pictures(512)
model = nn.Sequential(nn.Conv2d(1, 16, 7), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(16, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)

job = troupe.Job(
    model,
    optimizer,
    train,
    batch=96,
    micro_batch=32,
    steps=100,
    scheduler=scheduler,
    valid=valid,
    metrics={"accuracy": "max"},
)
for images, labels in job:
    logits = model(images)
    job.log(accuracy=(logits.argmax(1) == labels).sum())
    job.backward(F.cross_entropy(logits, labels, reduction="sum"), count=len(labels))

images, labels = valid.tensors
print(f"the trained model gets {(model.cpu()(images).argmax(1) == labels).float().mean():.0%} right")
