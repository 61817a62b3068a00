#pragma once

#include <filesystem>
#include <string_view>
#include <troupe/data/dataset.hpp>

inline constexpr int sample_rate = 8000;

/// A token is a place in this: CTC's blank, the space between words, and the letters of "zero" to "nine".
inline constexpr std::string_view alphabet = "_ efghinorstuvwxz";

/// Strings of digits, joined from the Free Spoken Digit Dataset's recordings, which are named as 7_jackson_32.wav is.
/// An input is 2.56 s of sound, and its target the letters of what is said, padded with -1.
///
/// Takes 0 to 4 are held out, and each is in one string. Training joins the others anew at each step.
troupe::data::Splits digit_strings(const std::filesystem::path& folder);
