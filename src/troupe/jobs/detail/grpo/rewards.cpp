#include "troupe/jobs/detail/grpo/rewards.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "troupe/data/detail/chat/prompts.hpp"

namespace troupe::detail {
namespace {

/// A regular expression in Perl's syntax, in which a dot also matches a line break.
class Regex {
 public:
  explicit Regex(std::string_view pattern) {
    int error = 0;
    PCRE2_SIZE place = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                              PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOTALL, &error, &place, nullptr),
                pcre2_code_free);
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    if (!code_) fault_ = fmt::format("{} after {} bytes", reinterpret_cast<const char*>(message.data()), place);
  }

  /// Empty if the pattern is sound.
  const std::string& fault() const { return fault_; }

  /// A search that exceeds PCRE2's limits finds nothing, so that no answer can end a job.
  std::optional<std::string_view> find(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);
    if (pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, match.get(), nullptr) <
        0)
      return {};
    const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(match.get());
    return text.substr(ends[0], ends[1] - ends[0]);
  }

 private:
  std::shared_ptr<pcre2_code> code_;
  std::string fault_;
};

/// As in "-3", "1,250", "0.5" and "1e-3". A minus behind a digit, a letter or a bracket subtracts, and is no sign.
std::optional<double> last_number(std::string_view text) {
  static const Regex number(
      R"((?:(?<![\w)])[-\x{2212}])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+))"
      R"((?:[eE][-+]?\d+)?(?=\D*$))");
  const auto found = number.find(text);
  if (!found) return {};
  const std::size_t first = found->find_first_of(".0123456789");
  std::string digits(found->substr(first));
  std::erase(digits, ',');
  double value = HUGE_VAL;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return first > 0 ? -value : value;
}

/// Whether a text ends in a number that is not plain, of which `last_number` would take only a part: as in "12,5",
/// "1 250", "3/4", "9:30", "\frac{3}{4}", "2^5", "7-" and "(7)".
bool ends_in_doubtful_number(std::string_view text) {
  static const Regex doubtful(
      R"((?:\d(?:[ /:^'\x{a0}\x{2019}\x{202f}]|\}\{|\^\{)[\d.,]*\d|\d,(?!\d{3}(?!\d))[\d.]*\d|\d\.\d+[.,]\d+|\b0,\d+)\D*$)"
      R"(|^\s*(?:[\d.,]+-|\([\d.,]+\))\s*$)");
  return doubtful.find(text).has_value();
}

std::string_view without_margins(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

}  // namespace

Rewards read_rewards(const Config& config, std::int64_t answer_tokens, const rl::Reward& own) {
  std::vector<std::pair<double, rl::Reward>> parts;
  constexpr std::string_view weights = "a weight other than 0 for reward.exact, number, regex or length";
  if (own) parts.emplace_back(1, own);
  const auto add = [&](const std::string& name, rl::Reward reward) {
    const double weight = config.find<double>("reward." + name).value_or(0);
    config.require(std::abs(weight) <= 1e6, "reward." + name, "a weight from -1000000 to 1000000");
    if (weight != 0) parts.emplace_back(weight, std::move(reward));
    return weight != 0;
  };

  const bool compares_text = add("exact", [](const rl::Answer& answer) {
    return answer.finished && without_margins(answer.text) == without_margins(answer.expected);
  });
  const bool compares_numbers = add("number", [](const rl::Answer& answer) {
    return answer.finished && last_number(answer.text) == last_number(answer.expected);
  });
  add("length", [=](const rl::Answer& answer) {
    return static_cast<double>(answer.tokens) / static_cast<double>(answer_tokens);
  });
  if (config.find<std::string>("reward.pattern") || config.find<double>("reward.regex")) {
    const Regex regex(config.get<std::string>("reward.pattern"));
    config.require(regex.fault().empty(), "reward.pattern", "a regular expression, but: " + regex.fault());
    config.get("reward.regex", 1.0);
    add("regex", [regex](const rl::Answer& answer) { return regex.find(answer.text).has_value(); });
  }
  // The run's job records a program's own reward, so that no other program takes the rest for the whole.
  const bool has_own = own ? config.get("reward.own", true) : config.find<bool>("reward.own").value_or(false);
  if (parts.empty() && !has_own) {
    for (const auto& [key, value] : config.entries()) config.require(!key.starts_with("reward."), key, weights);
    throw InputError(fmt::format("the job has no section [reward]; expected {}", weights));
  }

  const auto total = [parts](const rl::Answer& answer) {
    double sum = 0;
    for (const auto& [weight, reward] : parts) sum += weight * reward(answer);
    return sum;
  };
  const auto check = [=, lacks_own = has_own && !own](const Prompt& prompt) {
    if (lacks_own) throw InputError("this job has a reward of a program's own; give the command to that program");
    if ((compares_text || compares_numbers) && without_margins(prompt.expected).empty()) {
      throw InputError(fmt::format(R"({}: has no "answer" for reward.{} to compare with)", prompt.place,
                                   compares_text ? "exact" : "number"));
    }
    if (compares_numbers && (!last_number(prompt.expected) || ends_in_doubtful_number(prompt.expected))) {
      throw InputError(
          fmt::format("{}: its answer is {:.40?}, expected a number as in -1250.5 at its end, for reward.number",
                      prompt.place, prompt.expected));
    }
  };
  return {total, check};
}

}  // namespace troupe::detail
