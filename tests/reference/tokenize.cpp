// For round_trip_tokenizers.py. `tokenize FOLDER [FILE]` answers each line of its input, which is JSON, with a line:
// a string with its ids and their text, and [text, second text or null, longest] with an encoder's ids and types.
// It writes the tokenizer to FILE as a run stores it, and answers with what it reads back from that text.

#include <fstream>
#include <iostream>

#include "troupe/core/detail/json.hpp"
#include "troupe/data/tokenizer.hpp"

namespace {

using troupe::data::Tokenizer;
using troupe::detail::Json;

Json ids_and_text(const Tokenizer& tokenizer, const std::string& question) {
  const std::vector<std::int32_t> ids = tokenizer.encode(question);
  troupe::data::TextStream stream(tokenizer);
  std::string text;
  for (const std::int32_t id : ids) text += stream.add(id);
  return Json::array({ids, text + stream.finish()});
}

Json ids_and_types(const Tokenizer& tokenizer, const Json& question) {
  const auto second = question[1].is_null() ? std::nullopt : std::optional(question[1].get<std::string>());
  const auto input = tokenizer.encode_input(question[0].get<std::string>(), second, question[2]);
  return Json::array({input.tokens, input.types});
}

}  // namespace

int main(int count, char** arguments) try {
  auto tokenizer = Tokenizer::load(count > 1 ? arguments[1] : ".");
  if (count > 2) {
    std::ofstream(arguments[2]) << tokenizer.json();
    tokenizer = Tokenizer::parse(tokenizer.json(), arguments[2]);
  }
  for (std::string line; std::getline(std::cin, line);) {
    const Json question = Json::parse(line);
    std::cout << (question.is_string() ? ids_and_text(tokenizer, question) : ids_and_types(tokenizer, question))
              << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
