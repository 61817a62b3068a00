#pragma once

// The part of Jinja that chat templates use, as transformers runs it: in the sandbox that changes no list or dict, with
// `trim_blocks`, `lstrip_blocks`, `break`, `continue` and `generation`. docs/chat-templates.md lists what it has.

#include "troupe/core/detail/ordered_json.hpp"
#include "troupe/data/detail/jinja/interpreter.hpp"

namespace troupe::detail::jinja {

/// Copies share their tree, and any thread may render. Every fault is an InputError that begins with "origin:line: ".
class Template {
 public:
  Template(std::string_view source, std::string origin);

  /// What the template passes to `raise_exception` is the message of an InputError.
  Rendering render(const Dict& variables) const;

 private:
  std::shared_ptr<const Node> root_;
  std::string origin_;
};

/// With a `source`, all its strings and keys are quotes from there. Throws a Fault for what no Value can hold.
Value value_from(const OrderedJson& json, std::optional<std::size_t> source = {});

}  // namespace troupe::detail::jinja
