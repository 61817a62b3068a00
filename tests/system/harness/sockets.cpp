#include "tests/system/harness/sockets.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <iterator>
#include <set>
#include <sstream>
#include <system_error>

#include "tests/system/harness/process.hpp"

namespace troupe::test {
namespace {

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/// Reads the kernel's notation, such as "0100007F:1F90".
Listener listener_at(const std::string& local) {
  const std::size_t digits = local.find(':');
  std::array<std::uint32_t, 4> words{};
  for (std::size_t i = 0; i < digits / 8; ++i) words.at(i) = std::stoul(local.substr(8 * i, 8), nullptr, 16);
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(digits == 8 ? AF_INET : AF_INET6, words.data(), text.data(), text.size());
  return {text.data(), std::stoi(local.substr(digits + 1), nullptr, 16)};
}

}  // namespace

Socket::Socket() : file_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  const timeval patience{.tv_sec = 120};
  setsockopt(file_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

Socket::~Socket() {
  if (file_ >= 0) close(file_);
}

Socket Socket::connect(int port) {
  Socket socket;
  const sockaddr_in address = loopback(port);
  checked(::connect(socket.file_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  return socket;
}

Socket Socket::reserve() {
  Socket socket;
  const int yes = 1;
  const sockaddr_in address = loopback(0);
  setsockopt(socket.file_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  checked(bind(socket.file_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  return socket;
}

Socket Socket::listen() {
  Socket socket = reserve();
  checked(::listen(socket.file_, 1), "listen");
  return socket;
}

int Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  checked(getsockname(file_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return ntohs(address.sin_port);
}

void Socket::offer(std::string_view bytes) const {
  send(file_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::string Socket::receive() const {
  std::string all;
  std::array<char, 4096> chunk{};
  while (const int size = checked(static_cast<int>(recv(file_, chunk.data(), chunk.size(), 0)), "recv")) {
    all.append(chunk.data(), size);
  }
  return all;
}

std::vector<Listener> listeners_of(pid_t pid) {
  const std::filesystem::path process = fmt::format("/proc/{}", pid);
  std::set<std::string> open_files;
  for (const auto& file : std::filesystem::directory_iterator(process / "fd")) {
    std::error_code closed_meanwhile;
    open_files.insert(std::filesystem::read_symlink(file, closed_meanwhile));
  }
  std::vector<Listener> found;
  std::istringstream table(read_file(process / "net/tcp") + read_file(process / "net/tcp6"));
  for (std::string line; std::getline(table, line);) {
    std::istringstream row(line);
    const Words columns{std::istream_iterator<std::string>(row), {}};
    const bool is_listening = columns.at(3) == "0A";
    if (is_listening && open_files.contains("socket:[" + columns.at(9) + "]")) found.push_back(listener_at(columns[1]));
  }
  return found;
}

bool has_ipv6_loopback() {
  return read_file("/proc/net/if_inet6").find(std::string(31, '0') + "1") != std::string::npos;
}

std::string http_get(const std::string& url) {
  const std::string_view host = "http://127.0.0.1:";
  if (!url.starts_with(host)) throw std::invalid_argument("not on loopback: " + url);
  const Socket socket = Socket::connect(std::stoi(url.substr(host.size())));
  socket.offer(fmt::format("GET {} HTTP/1.0\r\n\r\n", url.substr(url.find('/', host.size()))));
  const std::string answer = socket.receive();
  return answer.substr(answer.find("\r\n\r\n") + 4);
}

}  // namespace troupe::test
