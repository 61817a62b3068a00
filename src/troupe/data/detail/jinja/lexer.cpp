#include "troupe/data/detail/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "troupe/data/detail/jinja/limits.hpp"
#include "troupe/data/detail/jinja/text.hpp"

namespace troupe::detail::jinja {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_in_name(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

/// Jinja reads every line end as a line feed, and drops the last.
std::string with_line_feeds(std::string_view source) {
  std::string text;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      std::size_t open = rest_.find('{');
      while (open != npos && peek(open + 1) != '{' && peek(open + 1) != '%' && peek(open + 1) != '#') {
        open = rest_.find('{', open + 1);
      }
      read_text(open);
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const std::size_t size = size_of_tag(rest_, "raw")) {
        read_raw(size);
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Token::Kind::end, {});
    return std::move(tokens_);
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) begins_line_ = taken.ends_with('\n');
    return taken;
  }

  void skip_space() { take(rest_.size() - stripped(rest_, Ends::left).size()); }
  void add(Token::Kind kind, std::string_view spelling) { tokens_.push_back({kind, std::string(spelling), line_}); }

  /// Up to the tag at `open`, if there is one.
  void read_text(std::size_t open) {
    std::string_view text = rest_.substr(0, open);
    if (open != npos && peek(open + 2) == '-') {
      text = stripped(text, Ends::right);
    } else if (open != npos && peek(open + 2) != '+' && peek(open + 1) != '{') {
      const std::size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || begins_line_) && stripped(text.substr(last_line)).empty()) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Token::Kind::text, text);
    take(open);
  }

  /// `control` is what stands before the closing bracket of a tag.
  void trim_after(char control, bool is_block) {
    if (control == '-') {
      skip_space();
    } else if (is_block && control != '+' && peek() == '\n') {
      take(1);
    }
  }

  void skip_comment() {
    const std::size_t start = peek(2) == '-' || peek(2) == '+' ? 3 : 2;
    const std::size_t close = rest_.find("#}", start);
    if (close == npos) throw Fault("a comment is not closed");
    const char control = close > start ? rest_[close - 1] : ' ';
    take(close + 2);
    trim_after(control, true);
  }

  /// Of the tag {% name %} with which `text` begins; 0 if it does not.
  static std::size_t size_of_tag(std::string_view text, std::string_view name) {
    std::string_view rest = text;
    const auto skip = [&](std::string_view part) {
      if (!rest.starts_with(part)) return false;
      rest.remove_prefix(part.size());
      return true;
    };
    if (!skip("{%-") && !skip("{%+") && !skip("{%")) return 0;
    rest = stripped(rest, Ends::left);
    if (!skip(name)) return 0;
    rest = stripped(rest, Ends::left);
    return skip("-%}") || skip("+%}") || skip("%}") ? text.size() - rest.size() : 0;
  }

  void read_raw(std::size_t opening_size) {
    trim_after(take(opening_size).end()[-3], false);
    std::size_t close = rest_.find("{%");
    while (close != npos && size_of_tag(rest_.substr(close), "endraw") == 0) close = rest_.find("{%", close + 1);
    if (close == npos) throw Fault("a `raw` has no `endraw`");
    read_text(close);
    trim_after(take(size_of_tag(rest_, "endraw")).end()[-3], true);
  }

  void read_tag() {
    const bool is_block = peek(1) == '%';
    const std::string_view close = is_block ? "%}" : "}}";
    const int first_line = line_;
    add(Token::Kind::sign, take(2));
    if (peek() == '-' || peek() == '+') take(1);
    for (int braces = 0; skip_space(), !rest_.empty();) {
      const std::size_t control = peek() == '-' || (is_block && peek() == '+') ? 1 : 0;
      if (braces == 0 && rest_.substr(control).starts_with(close)) {
        add(Token::Kind::sign, close);
        trim_after(take(control + 2).front(), is_block);
        return;
      }
      braces += peek() == '{' ? 1 : peek() == '}' && braces > 0 ? -1 : 0;
      read_token();
    }
    line_ = first_line;
    throw Fault("a tag is not closed with `{}`", close);
  }

  void read_token() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_in_name(peek()))
      return add(Token::Kind::name, take(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(sign)) return add(Token::Kind::sign, take(2));
    }
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(peek()) != npos) return add(Token::Kind::sign, take(1));
    std::size_t size = 0;
    next_character(rest_, size);
    throw Fault("unexpected character {:?}", rest_.substr(0, size));
  }

  void read_number() {
    std::size_t size = 0;
    const auto pass_digits = [&] {
      while (is_digit(peek(size)) || (peek(size) == '_' && is_digit(peek(size + 1)))) ++size;
    };
    pass_digits();
    const std::size_t whole = size;
    if (tokens_.back().kind != Token::Kind::sign || tokens_.back().spelling != ".") {  // As in `rows.0.1`.
      if (peek(size) == '.' && is_digit(peek(size + 1))) ++size, pass_digits();
      const std::size_t exponent = size + (peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
      if ((peek(size) == 'e' || peek(size) == 'E') && is_digit(peek(exponent))) size = exponent, pass_digits();
    }
    add(size == whole ? Token::Kind::integer : Token::Kind::real, take(size));
    std::erase(tokens_.back().spelling, '_');
  }

  void read_string() {
    Token token{.kind = Token::Kind::string, .line = line_};
    const char mark = take(1).front();
    while (!rest_.empty() && peek() != mark) {
      if (peek() == '\\') {
        read_escape(token.spelling);
      } else {
        token.spelling += take(1);
      }
    }
    if (take(1).empty()) {
      line_ = token.line;
      throw Fault("a string is not closed");
    }
    tokens_.push_back(std::move(token));
  }

  /// As Python does, which keeps the backslash of an escape that it does not know.
  void read_escape(std::string& text) {
    take(1);
    const char letter = peek();
    const bool is_octal = letter >= '0' && letter <= '7';
    if (const std::size_t place = std::string_view("\\'\"abfnrtv").find(letter); place != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[place];
      take(1);
    } else if (is_octal || letter == 'x' || letter == 'u' || letter == 'U') {
      if (!is_octal) take(1);
      const std::size_t most = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string_view digits = rest_.substr(0, most);
      std::uint32_t code = 0;
      const std::size_t size =
          std::from_chars(digits.begin(), digits.end(), code, is_octal ? 8 : 16).ptr - digits.begin();
      if ((!is_octal && size != most) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
        throw Fault("an escape in a string names no character");
      }
      append_character(text, code);
      take(size);
    } else if (letter == '\n') {
      take(1);
    } else {
      text += '\\';
    }
  }

  std::string_view rest_;
  int& line_;
  bool begins_line_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source, int& line) { return Lexer(with_line_feeds(source), line).run(); }

}  // namespace troupe::detail::jinja
