#include "actors/runtime/real/web_server.hpp"

#include <fmt/format.h>

#include <asio/read_until.hpp>
#include <asio/write.hpp>

#include "actors/runtime/real/doorway.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t max_request = 16384;

std::string answer(std::string_view request, const WebServer::Pages& pages) {
  const std::string_view method = request.substr(0, request.find(' '));
  std::string_view status = "405 Method Not Allowed";
  std::optional<Page> page;
  if (method == "GET" || method == "HEAD") {
    const std::string_view target = request.substr(method.size() + 1);
    page = pages(target.substr(0, target.find_first_of(" ?\r")));
    status = !page ? "404 Not Found" : page->healthy ? "200 OK" : "503 Service Unavailable";
  }
  if (!page) page = Page{"text/plain", fmt::format("{}\n", status)};
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n{}",
      status, page->content_type, page->body.size(), method == "HEAD" ? "" : page->body);
}

class AsioWebServer final : public WebServer {
 public:
  AsioWebServer(asio::io_context& context, const Endpoint& endpoint)
      : doorway_(std::make_shared<Doorway>(context, endpoint)) {}
  ~AsioWebServer() override { doorway_->close(); }

  Endpoint endpoint() const override { return doorway_->endpoint(); }

  // No visitor is ever admitted, so the doorway's deadline covers a slow request and a slow reader alike.
  void serve(Pages pages) override {
    doorway_->open([pages = std::move(pages)](const std::shared_ptr<Doorway::Visitor>& visitor) {
      const auto text = std::make_shared<std::string>();
      asio::async_read_until(visitor->socket, asio::dynamic_buffer(*text, max_request), "\r\n\r\n",
                             [visitor, text, pages](asio::error_code fault, std::size_t) {
                               if (fault) return;
                               *text = answer(*text, pages);
                               asio::async_write(visitor->socket, asio::buffer(*text),
                                                 [visitor, text](asio::error_code, std::size_t) {});
                             });
    });
  }

 private:
  std::shared_ptr<Doorway> doorway_;
};

}  // namespace

std::unique_ptr<WebServer> make_web_server(asio::io_context& context, const Endpoint& endpoint) {
  return std::make_unique<AsioWebServer>(context, endpoint);
}

}  // namespace troupe::actors
