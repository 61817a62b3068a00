"""Outputs of each kind with their scores by torchmetrics, for tests/metrics. Rows 8 to 15 of each are all padding."""

from itertools import groupby

import torch
import torch.nn.functional as F
import torchmetrics.functional as M
import torchmetrics.functional.classification as C
import torchmetrics.functional.text as T

ROWS, PADDING = 29, -100
# As in tests/metrics/given_outputs.hpp.
PIECES = ["a", "é", " ", "b\tc", "日本", "\n", "a "]
LETTERS = "_a bcde"  # CTC's blank, and the separator at 2.
SILENCE = -50.0
# Troupe's 1,024 bins of log-odds, and an end that no probability reaches.
EDGES = [0.0, *torch.linspace(-16, 16, 1025, dtype=torch.float64)[1:-1].sigmoid().tolist(), 1.0]


def within(length):
    """Which places of each row are no padding."""
    lengths = torch.randint(1, length + 1, (ROWS, 1))
    lengths[8:16] = 0
    return torch.arange(length) < lengths


def guesses(length, classes):
    targets = torch.randint(classes, (ROWS, length))
    logits = torch.randn(ROWS, length, classes) + 2 * F.one_hot(targets, classes)
    return logits, targets.where(within(length), PADDING)


def class_scores(logits, targets):
    classes = logits.shape[-1]
    x, y = logits.flatten(0, 1).double(), targets.flatten()
    given = {"preds": x.softmax(1), "target": y, "num_classes": classes, "ignore_index": PADDING}
    areas = C.multiclass_auroc(**given, average=None, thresholds=EDGES)
    scores = {
        "loss": F.cross_entropy(x, y),
        "perplexity": T.perplexity(logits.double(), targets, ignore_index=PADDING),
        "accuracy": C.multiclass_accuracy(**given, average="micro"),
        "confusion_matrix": C.multiclass_confusion_matrix(**given),
        "auroc": areas[y[y >= 0].unique()].mean(),
    }
    for k in [1, 2, 5] if classes > 2 else []:
        scores[f"top{k}_accuracy"] = C.multiclass_accuracy(**given, average="micro", top_k=k)
    for name, function in [("precision", "precision"), ("recall", "recall"), ("f1", "f1_score")]:
        scores[name] = getattr(C, f"multiclass_{function}")(**given, average="macro")
        scores[f"{name}_weighted"] = getattr(C, f"multiclass_{function}")(**given, average="weighted")
        if classes == 2:
            scores[f"{name}_binary"] = getattr(C, f"binary_{function}")(x.argmax(1), y, ignore_index=PADDING)
    return scores


def error_rates(predictions, targets, pieces):
    texts = [["".join(pieces[token] for token in row if token >= 0) for row in rows] for rows in (predictions, targets)]
    return {"cer": T.char_error_rate(*texts), "wer": T.word_error_rate(*texts)}


def tagging():
    """Class 4 is never predicted, 5 is never the target, and 6 is neither. All logits are negative."""
    logits, targets = guesses(6, 7)
    logits[..., [4, 6]] -= 9
    logits, targets = logits - 8, targets.where(targets < 5, 0)
    return logits, targets, class_scores(logits, targets)


def binary():
    logits, targets = guesses(3, 2)
    kept = targets >= 0
    scores = class_scores(logits, targets)
    scores["auroc"] = C.binary_auroc(logits.double().softmax(-1)[kept][:, 1], targets[kept], thresholds=EDGES)
    return logits, targets, scores


def regression():
    kept, targets = within(5), 3 * torch.randn(ROWS, 5)
    predictions = targets + torch.randn(ROWS, 5)
    pair = predictions[kept], targets[kept]
    scores = {
        "loss": M.mean_squared_error(*pair),
        "mae": M.mean_absolute_error(*pair),
        "rmse": M.mean_squared_error(*pair, squared=False),
        "r2": M.r2_score(*pair),
    }
    return predictions, targets.where(kept, torch.nan), scores


def text():
    logits, targets = guesses(12, len(PIECES))
    predictions = logits.argmax(-1).where(targets >= 0, PADDING)
    return logits, targets, class_scores(logits, targets) | error_rates(predictions, targets, PIECES)


def translation():
    """The predictions are given: the likeliest tokens of the first nine places, where token 0 is padding."""
    logits, targets = guesses(12, len(LETTERS))
    likeliest = logits.argmax(-1)[:, :9]
    scores = {name: class_scores(logits, targets)[name] for name in ["loss", "perplexity"]}
    return logits, targets, scores | error_rates(likeliest.where(likeliest > 0, PADDING), targets, LETTERS)


def speech():
    """Three steps a target. At a step that is padding, the blank's logit is SILENCE."""
    kept, targets = within(6), torch.randint(1, len(LETTERS), (ROWS, 6))
    path = torch.stack([targets, targets, torch.zeros_like(targets)], -1).flatten(1)
    logits = torch.randn(ROWS, 18, len(LETTERS)) + 3 * F.one_hot(path, len(LETTERS))
    logits[..., 0][~kept.repeat_interleave(3, 1)] = SILENCE
    widths = kept.sum(1)
    loss = F.ctc_loss(logits.double().log_softmax(-1).transpose(0, 1), targets, 3 * widths, widths, reduction="sum")
    predictions = [
        [token for token, _ in groupby(row[: 3 * width].tolist()) if token != 0]
        for row, width in zip(logits.argmax(-1), widths, strict=True)
    ]
    targets = targets.where(kept, PADDING)
    return logits, targets, {"loss": loss / widths.sum()} | error_rates(predictions, targets, LETTERS)


def references():
    torch.manual_seed(0)
    tensors = {}
    for case in [tagging, binary, regression, text, translation, speech]:
        inputs, targets, scores = case()
        named = {"inputs": inputs, "targets": targets} | {f"scores.{name}": value for name, value in scores.items()}
        tensors |= {f"{case.__name__}.{name}": value for name, value in named.items()}
    return tensors
