#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include "troupe/core/detail/toml.hpp"

namespace troupe::detail {

/// Between a TOML value and a C++ type. `from` gives nothing for a value that is not `expected`.
template <class T>
struct TomlCast {
  static std::string expected() {
    if constexpr (std::is_same_v<T, bool>) return "true or false";
    if constexpr (std::is_same_v<T, int>) return "a whole number within 32 bits";
    if constexpr (std::is_same_v<T, std::int64_t>) return "a whole number";
    if constexpr (std::is_same_v<T, double>) return "a finite number";
    return "a string";
  }

  static std::optional<T> from(const TomlValue& value) {
    const auto* const integer = std::get_if<std::int64_t>(&value.held);
    const auto* const number = std::get_if<double>(&value.held);
    if constexpr (std::is_same_v<T, double>) {
      if (integer != nullptr) return static_cast<double>(*integer);
      if (number != nullptr && std::isfinite(*number)) return *number;
    } else if constexpr (std::is_signed_v<T>) {
      if (integer != nullptr && std::in_range<T>(*integer)) return static_cast<T>(*integer);
      if (number != nullptr && std::trunc(*number) == *number && std::abs(*number) <= 0x1p53) {
        return from({static_cast<std::int64_t>(*number)});  // As in `steps = 1e5`.
      }
    } else if (const T* const held = std::get_if<T>(&value.held)) {
      return *held;
    }
    return {};
  }

  static TomlValue to(T value) { return {std::move(value)}; }
};

template <class T>
struct TomlCast<std::vector<T>> {
  static std::string expected() { return "a list in [brackets], each item " + TomlCast<T>::expected(); }

  static std::optional<std::vector<T>> from(const TomlValue& value) {
    const auto* const list = std::get_if<std::vector<TomlValue>>(&value.held);
    if (list == nullptr) return {};
    std::vector<T> items;
    for (const TomlValue& listed : *list) {
      std::optional<T> item = TomlCast<T>::from(listed);
      if (!item) return {};
      items.push_back(*std::move(item));
    }
    return items;
  }

  static TomlValue to(const std::vector<T>& items) {
    std::vector<TomlValue> list;
    list.reserve(items.size());
    for (const T& item : items) list.push_back(TomlCast<T>::to(item));
    return {std::move(list)};
  }
};

}  // namespace troupe::detail
