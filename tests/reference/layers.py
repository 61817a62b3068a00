"""More cases like those of ops.py: losses, norms, resampling, spectra, convolutions, and layers with parameters."""

import math

import torch
import torch.nn.functional as F
from functions import floats, integers
from ops import evaluate, noise
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers.audio_utils import mel_filter_bank

EACH = {"reduction": "none"}


def ctc(logits, targets, steps, lengths, **options):
    return F.ctc_loss(logits.log_softmax(-1), targets, steps, lengths, **options, **EACH)


def loss_cases():
    def cross_entropy(x, t, w=None, **options):
        return F.cross_entropy(x, t.long(), w if w is None else w.detach(), ignore_index=2, **options, **EACH)

    logits = [noise(6, 5, scale=3), integers(0, 2, 4, 1, 2, 3), noise(5).abs()]
    yield "cross_entropy_weighted", cross_entropy, logits
    yield "cross_entropy_smoothed", lambda *a: cross_entropy(*a, label_smoothing=0.25), logits[:2]
    yield "cross_entropy_both", lambda *a: cross_entropy(*a, label_smoothing=0.25), logits
    pairs = [torch.cat([noise(8), floats(1, 2, -1, 9)]), torch.cat([noise(8), floats(1, 0.5, 0.5, 0)])]
    yield "mse_loss", lambda *a: F.mse_loss(*a, **EACH), pairs
    yield "l1_loss", lambda *a: F.l1_loss(*a, **EACH), pairs
    yield "huber_loss", lambda *a: F.huber_loss(*a, delta=1.5, **EACH), pairs
    yield (
        "huber_loss_not_finite",
        lambda *a: F.huber_loss(*a, **EACH),
        [floats(math.inf, -math.inf, math.nan), noise(3)],
    )
    chances = [floats(0.25, 0.5, 0.875, 0.125, 2.0**-10), floats(0, 1, 0.5, 0.25, 1)]
    yield "binary_cross_entropy", lambda *a: F.binary_cross_entropy(*a, **EACH), chances
    yield (
        "binary_cross_entropy_certain",
        lambda p, t: F.binary_cross_entropy(p, t.detach(), **EACH),
        [floats(0, 0, 1, 1), floats(0, 1, 0, 1)],
    )
    yield (
        "binary_cross_entropy_with_logits",
        lambda x, t, w: F.binary_cross_entropy_with_logits(x, t, pos_weight=w.detach(), **EACH),
        [floats([0, 96, -96], [1.5, -2, 0.5]), floats([1, 0, 1], [0.25, 0, 1]), floats(2, 1, 0.5)],
    )
    yield "kl_div", lambda x, t: F.kl_div(x, t.detach(), **EACH), [noise(5), chances[1]]
    yield "kl_div_log_target", lambda *a: F.kl_div(*a, log_target=True, **EACH), [noise(5), noise(5)]
    targets = integers([1, 2, 2, 3], [3, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1])
    yield "ctc_loss", ctc, [noise(9, 4, 4), targets, integers(9, 5, 3, 7), integers(4, 2, 0, 4)]
    too_short = [noise(4, 2, 4), integers([0, 0, 1], [2, 0, 1]), integers(3, 4), integers(3, 3)]
    yield "ctc_loss_impossible", lambda *a: ctc(*a, blank=3).detach(), too_short
    yield "ctc_loss_zero_infinity", lambda *a: ctc(*a, blank=3, zero_infinity=True), too_short


def spatial_cases():
    yield "group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), [noise(2, 4, 3, 2, shift=3), noise(4), noise(4)]
    yield "instance_norm", F.instance_norm, [noise(2, 3, 7)]
    yield "avg_pool", lambda x: F.avg_pool2d(x, 2), [noise(2, 2, 4, 5)]
    yield "avg_pool_padded", lambda x: F.avg_pool1d(x, 3, 2, 1), [noise(2, 2, 7)]
    yield (
        "avg_pool_uncounted",
        lambda x: F.avg_pool3d(x, (1, 3, 2), (1, 2, 1), (0, 1, 1), count_include_pad=False),
        [noise(1, 2, 2, 4, 3)],
    )
    yield "avg_pool_empty", lambda x: F.avg_pool2d(x, 2), [noise(0, 2, 4, 4)]
    yield "adaptive_avg_pool", lambda x: F.adaptive_avg_pool2d(x, (3, 4)), [noise(1, 2, 7, 3)]
    yield "adaptive_max_pool", lambda x: F.adaptive_max_pool2d(x, (3, 2)), [noise(1, 2, 7, 5).round()]
    yield "upsample", lambda x: F.interpolate(x, scale_factor=2), [noise(1, 2, 2, 3)]
    yield "interpolate", lambda x: F.interpolate(x, (7, 3)), [noise(1, 2, 3, 5)]
    yield "interpolate_linear", lambda x: F.interpolate(x, (7, 3), mode="bilinear"), [noise(1, 2, 3, 5)]
    yield (
        "interpolate_aligned",
        lambda x: F.interpolate(x, (3, 1, 5), mode="trilinear", align_corners=True),
        [noise(1, 2, 2, 3, 3)],
    )


def signal_cases():
    def stft(x, n_fft, hop, window, center):
        return torch.view_as_real(torch.stft(x, n_fft, hop, len(window), window, center, return_complex=True))

    # 521 is a prime, too long for one product, and 525 is split.
    for n, shape in [(1, [2, 1]), (12, [2, 1, 12]), (13, [2, 9]), (521, [521]), (525, [2, 525])]:
        yield f"rfft_{n}", lambda x, n=n: torch.view_as_real(torch.fft.rfft(x, n)), [noise(*shape)]
    for n, shape in [(1, [1, 2]), (12, [2, 7, 2]), (13, [2, 9, 2]), (521, [261, 2]), (524, [2, 263, 2])]:
        yield f"irfft_{n}", lambda z, n=n: torch.fft.irfft(torch.view_as_complex(z), n), [noise(*shape)]
    yield "stft", lambda x: stft(x, 8, None, torch.hann_window(5).double(), True), [noise(2, 13)]
    yield "stft_plain", lambda x: stft(x, 7, 3, torch.ones(7).double(), False), [noise(20)]
    for name, options in [("", {}), ("_slaney", {"norm": "slaney", "mel_scale": "slaney"})]:
        yield f"mel_filters{name}", lambda o=options: torch.tensor(mel_filter_bank(33, 5, 100, 3800, 8000, **o)), []


def convolution_cases():
    def separable(x, depthwise, pointwise, bias):
        return F.conv2d(F.conv2d(x, depthwise, None, 2, 1, groups=3), pointwise, bias)

    yield "conv1d", lambda *a: F.conv1d(*a, 2, 3, 2), [noise(2, 3, 9), noise(4, 3, 3), noise(4)]
    yield "conv3d", lambda *a: F.conv3d(*a, None, (1, 2, 1), (0, 1, 1)), [noise(1, 2, 3, 4, 3), noise(3, 2, 2, 3, 2)]
    yield "conv_same", lambda *a: F.conv2d(*a, padding="same", dilation=(1, 2)), [noise(1, 2, 4, 5), noise(2, 2, 4, 2)]
    yield "conv_grouped", lambda *a: F.conv2d(*a, padding="valid", groups=2), [noise(2, 4, 4, 3), noise(6, 2, 3, 2)]
    yield "conv_depthwise", lambda *a: F.conv2d(*a, padding=1, groups=8), [noise(1, 8, 3, 3), noise(8, 1, 3, 3)]
    yield "conv_separable", separable, [noise(1, 3, 5, 5), noise(6, 1, 3, 3), noise(4, 6, 1, 1), noise(4)]
    yield "conv_empty", F.conv2d, [noise(0, 2, 3, 3), noise(2, 2, 2, 2), noise(2)]
    yield (
        "conv_transposed",
        lambda *a: F.conv_transpose2d(*a, 2, 1, (1, 0), 2),
        [noise(1, 4, 3, 3), noise(4, 3, 3, 2), noise(6)],
    )
    yield (
        "conv_transposed_dilated",
        lambda *a: F.conv_transpose1d(*a, output_padding=2, dilation=3),
        [noise(2, 2, 4), noise(2, 3, 2)],
    )


def recurrent(layer, x, lengths=None, *state):
    """The output and the last state, in one row."""
    given = pack_padded_sequence(x, lengths, layer.batch_first, False) if lengths is not None else x
    output, last = layer(given, state or None)
    if lengths is not None:
        output = pad_packed_sequence(output, layer.batch_first)[0]
    return torch.cat([part.flatten() for part in (output, *last)])


def module_cases():
    def padding(x, lengths):
        return torch.arange(x.shape[1]) >= lengths[:, None]

    def encode(encoder, x, lengths):
        return encoder(x, src_key_padding_mask=padding(x, lengths))

    def decode(decoder, x, memory, lengths):
        later = torch.ones(len(x), len(x)).triu(1) > 0
        return decoder(x, memory, later, memory_key_padding_mask=padding(memory.transpose(0, 1), lengths))

    call = nn.Module.__call__
    yield "Conv1d", call, [noise(2, 4, 5)], nn.ConvTranspose1d(4, 6, 3, 2, groups=2)
    yield "Conv3d", call, [noise(1, 2, 2, 3, 3)], nn.Conv3d(2, 3, (1, 3, 2), bias=False)
    yield "GroupNorm", call, [noise(2, 6, 3)], nn.GroupNorm(2, 6)
    yield "InstanceNorm", call, [noise(2, 2, 3, 3)], nn.InstanceNorm2d(2, affine=True)
    yield "Lstm", recurrent, [noise(4, 2, 3)], nn.LSTM(3, 2, bias=False)
    yield (
        "Lstm_deep",
        recurrent,
        [noise(3, 4, 3), integers(2, 4, 1), noise(4, 3, 2), noise(4, 3, 2)],
        nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True),
    )
    yield "Gru", recurrent, [noise(4, 2, 3), integers(4, 2)], nn.GRU(3, 2, 2, bidirectional=True)
    layer = nn.TransformerEncoderLayer(8, 2, 4, 0, batch_first=True)
    yield "TransformerEncoder", encode, [noise(2, 4, 8), integers(4, 2)], nn.TransformerEncoder(layer, 2)
    layer = nn.TransformerDecoderLayer(8, 2, 4, 0, "gelu", norm_first=True)
    decoder = nn.TransformerDecoder(layer, 1, nn.LayerNorm(8))
    yield "TransformerDecoder", decode, [noise(3, 2, 8), noise(5, 2, 8), integers(3, 5)], decoder


def references():
    torch.manual_seed(0)
    return evaluate([*loss_cases(), *spatial_cases(), *signal_cases(), *convolution_cases(), *module_cases()])
