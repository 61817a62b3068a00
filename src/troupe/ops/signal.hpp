#pragma once

// Spectra. They are computed and returned in f32, and a complex number is a last dimension of two: its real and its
// imaginary part, as in PyTorch's `view_as_real`.

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The Fourier transform [..., n / 2 + 1, 2] of real x[..., n], for any n. If `n` is given, x is first cut or padded
/// with zeros to that length.
Tensor rfft(const Tensor& x, std::optional<std::int64_t> n = {});

/// The real [..., n] whose `rfft` is spectrum[..., bins, 2]. n is 2 * (bins - 1) unless given.
Tensor irfft(const Tensor& spectrum, std::optional<std::int64_t> n = {});

struct StftOptions {
  std::optional<std::int64_t> hop_length;  ///< n_fft / 4 unless given.
  Tensor window;                           ///< At most n_fft long, and centred in a frame. All ones unless given.
  bool center = true;                      ///< Whether x is first reflected by half a frame at each end.
};

/// The `rfft` of each frame of x[..., samples], as [..., n_fft / 2 + 1, frames, 2].
Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});

/// Periodic, as `stft` wants it.
Tensor hann_window(std::int64_t length, Device device = {});

struct MelOptions {
  double f_min = 0;
  std::optional<double> f_max;  ///< Half the sample rate unless given.
  bool slaney_scale = false;    ///< Linear up to 1 kHz and logarithmic beyond, in place of HTK's formula.
  bool slaney_norm = false;     ///< Whether each filter has an area of 1, in place of a peak of 1.
  Device device;
};

/// Triangular filters [bins, mels], evenly spaced on the mel scale, for a spectrum whose bins reach from 0 to half the
/// sample rate. It is torchaudio's `melscale_fbanks`.
Tensor mel_filters(std::int64_t bins, std::int64_t mels, double sample_rate, const MelOptions& options = {});

}  // namespace troupe
