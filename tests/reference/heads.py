"""Weighted and smoothed losses with their gradients by PyTorch, and scores by scikit-learn, for tests/metrics."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

ROWS, CLASSES, SMOOTHING = 29, 4, 0.2
NAMED = torch.tensor([1, 3, 0.5, 1]).double()  # As in tests/metrics/heads_test.cpp.


def case(outputs, targets, weights, loss_of, scores):
    """The model adds a bias of zeros to its inputs. Weights end the targets, as a table's reader has them."""
    bias = torch.zeros(outputs.shape[1], dtype=torch.float64, requires_grad=True)
    loss = loss_of(outputs + bias)
    loss.backward()
    if weights is not None:
        targets = torch.column_stack([targets, weights])
    scores = {f"scores.{name}": torch.as_tensor(score) for name, score in (scores | {"loss": loss}).items()}
    return {"inputs": outputs, "targets": targets, "gradient": bias.grad} | scores


def one_class(weights):
    targets = torch.multinomial(torch.tensor([8.0, 4, 2, 1]), ROWS, replacement=True)
    logits = torch.randn(ROWS, CLASSES).double() + F.one_hot(targets)
    balanced = torch.tensor(compute_class_weight("balanced", classes=np.arange(CLASSES), y=targets.numpy()))
    scores = {"accuracy": metrics.accuracy_score(targets, logits.argmax(1))}
    scores["perplexity"] = F.cross_entropy(logits, targets).exp()

    def both_weights(x):
        losses = F.cross_entropy(x, targets, NAMED, reduction="none", label_smoothing=SMOOTHING)
        return (weights * losses).sum() / (weights * NAMED[targets]).sum()

    yield "balanced", case(logits, targets, None, lambda x: F.cross_entropy(x, targets, balanced), scores)
    yield (
        "smoothed",
        case(logits, targets, None, lambda x: F.cross_entropy(x, targets, NAMED, label_smoothing=SMOOTHING), scores),
    )
    yield "weighted", case(logits, targets, weights, both_weights, scores)


def several_labels(weights):
    """Logits lie in the middles of AUROC's bins, so that binning changes nothing."""
    targets = (torch.rand(ROWS, CLASSES) < torch.tensor([0.6, 0.4, 0.3, 0.2])).double()
    logits = ((32 * (torch.randn(ROWS, CLASSES).double() + 2 * targets - 1)).floor() + 0.5) / 32
    pair = targets.numpy(), (logits > 0).numpy()
    scores = {
        "accuracy": 1 - metrics.hamming_loss(*pair),
        "exact_match": metrics.accuracy_score(*pair),
        "auroc": metrics.roc_auc_score(targets, logits),
    }
    for name in ["precision", "recall", "f1"]:
        for ending, average in [("", "macro"), ("_micro", "micro"), ("_weighted", "weighted")]:
            scores[name + ending] = getattr(metrics, f"{name}_score")(*pair, average=average)

    def with_options(x):
        soft, balanced = targets * (1 - SMOOTHING) + SMOOTHING / 2, (1 - targets).sum(0) / targets.sum(0)
        return F.binary_cross_entropy_with_logits(x, soft, weights[:, None], pos_weight=balanced) / weights.mean()

    yield "labels", case(logits, targets, None, lambda x: F.binary_cross_entropy_with_logits(x, targets), scores)
    yield "weighted_labels", case(logits, targets, weights, with_options, scores)


def number(weights):
    """The labels' mean is taken to be 10, and their deviation 2."""
    outputs, targets = torch.randn(ROWS, 1).double(), 10 + 2 * torch.randn(ROWS).double()
    predictions = 10 + 2 * outputs[:, 0]
    scores = {
        "mae": metrics.mean_absolute_error(targets, predictions),
        "rmse": metrics.root_mean_squared_error(targets, predictions),
    }

    def loss_of(x):
        return F.mse_loss(x[:, 0], (targets - 10) / 2, reduction="sum", weight=weights) / weights.sum()

    yield "weighted_number", case(outputs, targets, weights, loss_of, scores)


def references():
    torch.manual_seed(0)
    weights = 3 * torch.rand(ROWS).double()
    weights[8:16] = 0  # A whole micro-batch that counts for nothing.
    cases = [each for kind in (one_class, several_labels, number) for each in kind(weights)]
    return {f"{name}.{part}": value for name, parts in cases for part, value in parts.items()}
