#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::actors {

/// What matters of an HTTP request. It refers to the request's text.
struct PageRequest {
  static PageRequest parse(std::string_view text);

  std::string_view method;
  std::string_view path;
  std::string_view secret;              ///< From the query.
  std::vector<std::string_view> hosts;  ///< A browser sends one, and a script may send none.
};

/// Decides who may see a job's pages. `/metrics` and `/healthz` hold nothing private, and are open to all.
///
/// - `Host` must be this machine's. Else any site could point its own name here, and read through a connection's
/// browser.
///   Its port plays no part, since a tunnel has another.
/// - A port beyond loopback needs the secret even of a connection from loopback, which may be a proxy.
class PageGuard {
 public:
  struct Options {
    std::string address;  ///< That the port is bound to.
    std::string name;     ///< By which the user has named that address.
    std::string machine;  ///< Its host name.
    std::string secret;
  };

  explicit PageGuard(Options options);

  /// What to tell a connection who may not have what it asks for.
  std::optional<std::string_view> refusal(const PageRequest& request) const;

  /// What follows a path in an address that is let in.
  std::string query() const;

 private:
  bool is_ours(std::string_view host) const;

  bool on_loopback_;
  std::vector<std::string> names_;
  std::string secret_;
};

}  // namespace troupe::actors
