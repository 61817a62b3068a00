// For round_trip_tokenizers.py. `tokenize FOLDER` answers each line of its input, a string in JSON, with a line that
// holds the ids and their text.

#include <iostream>

#include "troupe/core/detail/json.hpp"
#include "troupe/data/tokenizer.hpp"

int main(int count, char** arguments) try {
  using troupe::detail::Json;
  const auto tokenizer = troupe::data::Tokenizer::load(count > 1 ? arguments[1] : ".");
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::int32_t> ids = tokenizer.encode(Json::parse(line).get<std::string>());
    troupe::data::TextStream stream(tokenizer);
    std::string text;
    for (const std::int32_t id : ids) text += stream.add(id);
    std::cout << Json::array({ids, text + stream.finish()}) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
