#include "actors/runtime/real/web_server.hpp"

#include <fmt/format.h>

#include <asio/read_until.hpp>
#include <asio/write.hpp>

#include "actors/runtime/real/acceptor.hpp"
#include "actors/runtime/real/page_guard.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t max_request = 16384;

std::string answer(const PageRequest& request, const PageGuard& guard, const WebServer::Pages& pages) {
  std::string_view status;
  std::optional<Page> page;
  if (request.method != "GET" && request.method != "HEAD") {
    status = "405 Method Not Allowed";
  } else if (const auto refusal = guard.refusal(request)) {
    status = "403 Forbidden";
    page = Page{"text/plain", std::string(*refusal)};
  } else {
    page = pages(request.path);
    status = !page ? "404 Not Found" : page->healthy ? "200 OK" : "503 Service Unavailable";
  }
  if (!page) page = Page{"text/plain", fmt::format("{}\n", status)};
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\nConnection: close\r\n\r\n{}",
      status, page->content_type, page->body.size(), request.method == "HEAD" ? "" : page->body);
}

class AsioWebServer final : public WebServer {
 public:
  AsioWebServer(asio::io_context& context, const Endpoint& endpoint, std::string machine, std::string secret)
      : acceptor_(std::make_shared<Acceptor>(context, endpoint)),
        guard_({.address = acceptor_->endpoint().host,
                .name = endpoint.host,
                .machine = std::move(machine),
                .secret = std::move(secret)}) {}
  ~AsioWebServer() override { acceptor_->close(); }

  Endpoint endpoint() const override { return acceptor_->endpoint(); }
  std::string url() const override { return fmt::format("http://{}/{}", to_string(endpoint()), guard_.query()); }

  // No connection is ever admitted, so the acceptor's deadline covers a slow request and a slow reader alike.
  void serve(Pages pages) override {
    acceptor_->open(
        [guard = guard_, pages = std::move(pages)](const std::shared_ptr<Acceptor::Connection>& connection) {
          const auto text = std::make_shared<std::string>();
          asio::async_read_until(connection->socket, asio::dynamic_buffer(*text, max_request), "\r\n\r\n",
                                 [connection, text, guard, pages](asio::error_code fault, std::size_t) {
                                   if (fault) return;
                                   *text = answer(PageRequest::parse(*text), guard, pages);
                                   asio::async_write(connection->socket, asio::buffer(*text),
                                                     [connection, text](asio::error_code, std::size_t) {});
                                 });
        });
  }

 private:
  std::shared_ptr<Acceptor> acceptor_;
  PageGuard guard_;
};

}  // namespace

std::unique_ptr<WebServer> make_web_server(asio::io_context& context, const Endpoint& endpoint, std::string machine,
                                           std::string secret) {
  return std::make_unique<AsioWebServer>(context, endpoint, std::move(machine), std::move(secret));
}

}  // namespace troupe::actors
