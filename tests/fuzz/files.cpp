#include <zlib.h>

#include <cmath>
#include <numeric>

#include "tests/core/fixtures.hpp"
#include "tests/data/conversation_fixture.hpp"
#include "tests/data/parquet_files.hpp"
#include "tests/data/picture_formats.hpp"
#include "tests/data/workbooks.hpp"
#include "tests/fuzz/targets.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/detail/images/transform.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/keys.hpp"
#include "troupe/data/detail/text/corpus.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/store/quantized_files.hpp"
#include "troupe/store/weights.hpp"

namespace troupe::fuzz {
namespace {

using namespace std::string_literals;
using detail::ensure;
using detail::Json;

const test::ScratchFolder& folder() {
  static const test::ScratchFolder one;
  return one;
}

std::filesystem::path write(const std::string& name, std::string_view content) {
  std::filesystem::remove(folder().path() / name);  // ext4 waits for the disk when a file is written over.
  return folder().write(name, content);
}

/// What a job and a later `predict` ask of any data.
void use(const data::Splits& splits, decltype(detail::csv_preparation)& restore) {
  for (const auto& samples : {splits.train, splits.valid}) {
    if (!samples) continue;
    samples->fingerprint();
    for (const std::int64_t index : {std::int64_t{0}, samples->size() - 1}) {
      const auto [input, target] = samples->sample(index);
      ensure(input.type() == splits.preparation->signature().input, "a sample is as its signature says");
      ensure(input.type().dtype != DType::f32 ||
                 std::ranges::all_of(input.values<float>(), [](float x) { return std::isfinite(x); }),
             "an input is finite");
      const bool has_one_class = splits.classes > 0 && target.type().dtype == DType::i32;
      const std::int64_t label = has_one_class ? target.values<std::int32_t>()[0] : -1;
      ensure(!has_one_class || (label >= 0 && label < splits.classes), "a target is one of the classes");
    }
  }
  const std::string json = splits.preparation->to_json();
  try {
    ensure(restore(json, "saved")->to_json() == json, "a preparation is restored as it was saved");
  } catch (const InputError& error) {
    throw Error("a saved preparation is refused: "s + error.what());
  }
}

void read_weights(const std::filesystem::path& file) {
  const safetensors::Weights weights(file);
  for (const auto& [name, entry] : weights.tensors()) {
    if (entry.dtype.ends_with("F16") || entry.dtype == "F32") {
      ensure(weights.read(name).type().shape == entry.shape, "a tensor has the shape that was listed");
    }
  }
}

void read_safetensors(std::string_view input) {
  read_weights(write("model.safetensors", input));
  try {
    const NamedTensors tensors = safetensors::decode(bytes_of(input), "input");
    ensure(safetensors::decode(safetensors::encode(tensors), "copy") == tensors,
           "tensors are read as they were written");
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it takes fewer dtypes than Weights does.
  }
}

Seeds safetensors_seeds() {
  const std::string header = R"({"__metadata__":{"format":"pt"},"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                             R"("n":{"dtype":"I64","shape":[],"data_offsets":[4,12]}})";
  const HostTensor matrix(std::vector<float>{1, 2, 3, 4}, {2, 2});
  return {text_of(safetensors::encode({{"a", matrix}, {"b", HostTensor(7)}, {"none", HostTensor()}})),
          static_cast<char>(header.size()) + std::string(7, 0) + header + "0123456789ab"};
}

void read_quantized(std::string_view input) {
  const QuantizedState state = safetensors::decode_quantized(bytes_of(input), "input");
  try {
    ensure(safetensors::decode_quantized(safetensors::encode_quantized(state), "copy") == state,
           "quantized tensors are read as they were written");
  } catch (const InputError& error) {
    throw Error("quantized tensors that were read cannot be written: "s + error.what());
  }
}

Seeds quantized_seeds() {
  const std::vector<std::uint8_t> codes{1, 2, 3, 255};
  const HostTensor scales(std::vector<float>{0.5, 2}, {2, 1});
  return {
      text_of(safetensors::encode_quantized({{{"bias", HostTensor(1.F)}},
                                             {{"a", {CodeType::int4, {2, 4}, HostTensor(codes, {4}), scales}},
                                              {"b", {CodeType::e4m3, {2, 2}, HostTensor(codes, {2, 2}), scales}}}}))};
}

void read_shard_index(std::string_view input) {
  static const auto shard = write("1.safetensors", safetensors_seeds()[0]);
  read_weights(write("model.safetensors.index.json", input));
}

Seeds shard_index_seeds() {
  return {R"({"metadata":{"total_size":20},"weight_map":{"a":"1.safetensors","b":"1.safetensors"}})"};
}

/// The first byte says how many of the rest are the file of labels.
void read_idx(std::string_view input) {
  if (input.empty()) return;
  const std::string_view labels = input.substr(1, static_cast<unsigned char>(input[0]));
  write("train-labels-idx1-ubyte", labels);
  write("train-images-idx3-ubyte", input.substr(1 + labels.size()));
  write("t10k-labels-idx1-ubyte", labels);
  write("t10k-images-idx3-ubyte", "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\3"s + "other pixels");
  use(data::idx(folder().path()), detail::idx_preparation);
}

Seeds idx_seeds() {
  const std::string labels = "\x0A\0\0\x08\1\0\0\0\2\1\0"s;
  const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\3"s + "twelve bytes";
  const auto packed = folder().path() / "seed.gz";
  gzFile file = gzopen(packed.c_str(), "wb");
  gzwrite(file, images.data(), images.size());
  gzclose(file);
  return {labels + images, labels + detail::read_file(packed, 1024)};
}

/// The first byte chooses the options.
void read_csv(std::string_view input) {
  if (input.empty()) return;
  data::CsvOptions options{.path = write("input.csv", input.substr(1)), .label = "y"};
  if ((input[0] & 1) != 0) options.valid = 0.25;
  if ((input[0] & 2) != 0) options.text = "x", options.context = 8;
  if ((input[0] & 4) != 0) options.label_separator = ",", options.weight = "w";
  if ((input[0] & 8) != 0) ((input[0] & 64) != 0 ? options.time : options.group) = "g";
  use(data::csv(options), detail::csv_preparation);
}

/// The input is a sheet's rows, since hardly any change to a zip archive passes its checksums.
void read_workbook(std::string_view input) {
  test::write_workbook(folder().path() / "input.xlsx", {std::string(input)});
  use(data::csv({.path = folder().path() / "input.xlsx", .label = "y"}), detail::csv_preparation);
}

Seeds workbook_seeds() {
  return {
      "<row><c t='s'><v>1</v></c><c t='s'><v>0</v></c></row><row r='3'><c s='1'><v>45322.5</v></c><c t='b'><v>1</v></c>"
      "</row><row><c s='1'><v>7</v></c><c r='B4' t='inlineStr'><is><t>a</t></is></c></row>"};
}

Seeds csv_seeds() {
  return {"0x,c,d,y\n1.5,u,2024-01-31 09:30:00+01:00,a\n,\"v,\"\"w\",2024/02/01,b\n3e2,u,,a\n",
          "0x,d,y\n$1.50,31/01/24 9:30 PM,1\n($2),1 Feb 2024,2.5\nn/a,2024-03,3\nTotal,,6.5\n\nBy Ann\n",
          "0Title\n\nx;y\r\n1.234,5;0,5\r\n12%;7\r\n",
          "1\xEF\xBB\xBFx\ty\n1\t0.5\n2\t1.5\nNA\t2.5\n-4\t3.5\n",
          "=x;g;w;y\n1.5;p;1;['a', 'b']\n2.5;q;0.5;b\n4;r;2;a, b\n7;r;2;\n",
          "Ix,g,y\n1.5,2024-01-31,a\n2.5,2024-02-01,b\n4,2024-02-02,a\n",
          "2x,y\n\"Caf\xE9,\nit's 42\",a\nb c,b\n",
          "0\xFF\xFEx\0,\0y\0\n\0u\0,\0u\0\n\0v\0,\0v\0\n\0"s};
}

void read_preparation(std::string_view input) {
  const bool is_table = input.find("csv") != std::string_view::npos;
  const auto preparation = (is_table ? detail::csv_preparation : detail::image_preparation)(input, "input");
  static const auto table = write("new.csv", "x,c,d\n1,u,2024-01-01\n");
  static const auto image = write("new.png", test::Picture::busy(5, 3).png());
  if (preparation->signature().input.size() < 10000)
    preparation->unlabelled(is_table ? table : image).samples->sample(0);
}

Seeds preparation_seeds() {
  const auto table = write("seed.csv", csv_seeds()[0].substr(1));
  return {data::csv({.path = table, .label = "y"}).preparation->to_json(),
          data::csv({.path = table, .label = "y", .text = "c", .context = 4}).preparation->to_json(),
          R"({"kind":"images","format":1,"classes":["a","b"],"height":4,"width":6,"mean":[0.5,0.5,0],)"
          R"("deviation":[1,1,0.25],"crop_ratio":0.9,"interpolation":"bicubic"})"};
}

/// In Base64: a trie of 256 units, in which "e" leads to the replacement "é".
std::string character_map_seed() {
  return "AAQAAAAAAAAAAAC" + std::string(529, 'A') + "ZZEB" + std::string(822, 'A') + "DDqQAA";
}

/// With each kind of step and of added token that is read.
Seeds tokenizer_seeds() {
  Seeds seeds{
      R"({"added_tokens":[{"id":7,"content":"<|endoftext|>","lstrip":true,"rstrip":true,"normalized":false}],)"
      R"("normalizer":null,"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true,"use_regex":true},)"
      R"("decoder":{"type":"ByteLevel"},"model":{"type":"BPE","unk_token":"e","fuse_unk":true,)"
      R"("vocab":{"e":0,"t":1,"r":2,"Ġ":3,"te":4,"Ġte":5,"er":6},"merges":["t e","Ġ te","e r"]}})",
      R"({"added_tokens":[{"id":3,"content":"é 1","normalized":true}],"pre_tokenizer":{"type":"Sequence",)"
      R"("pretokenizers":[{"type":"Digits","individual_digits":true},{"type":"ByteLevel"}]},)"
      R"("model":{"type":"BPE","ignore_merges":true,"vocab":{"1":0,"e":1,"ee":2},"merges":[["e","e"]]}})",
      R"({"added_tokens":[{"id":0,"content":"<s>","special":true,"normalized":true}],"normalizer":{"type":"Sequence",)"
      R"("normalizers":[{"type":"NFKC"},{"type":"Prepend","prepend":"▁"},)"
      R"({"type":"Replace","pattern":{"String":" "},"content":"▁"}]},"decoder":{"type":"Sequence","decoders":[)"
      R"({"type":"Replace","pattern":{"Regex":"▁"},"content":" "},{"type":"ByteFallback"},{"type":"Fuse"},)"
      R"({"type":"Strip","content":" ","start":1,"stop":0}]},"post_processor":{"type":"TemplateProcessing",)"
      R"("single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{}}],"special_tokens":{"<s>":{"ids":[0]}}},)"
      R"("model":{"type":"BPE","byte_fallback":true,"unk_token":"?","merges":["▁ e"],)"
      R"("vocab":{"<s>":0,"?":1,"▁":2,"e":3,"▁e":4,"<0x22>":5,"ﬁ":6}}})",
      R"({"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Metaspace","replacement":"▁",)"
      R"("prepend_scheme":"first","split":true},{"type":"Split","behavior":"MergedWithPrevious","invert":true,)"
      R"("pattern":{"Regex":"(?i:'s)|\\s+(?!\\S)|\\p{N}{1,3}|[^\\s\\p{L}]+"}}]},)"
      R"("decoder":{"type":"Metaspace","replacement":"▁"},"model":{"vocab":{"▁":0,"e":1,"ee":2},"merges":["e e"]}})"};
  seeds.emplace_back(
      R"({"normalizer":{"type":"BertNormalizer","strip_accents":null},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
      R"("post_processor":{"type":"BertProcessing","cls":["É",1],"sep":["世",2]},"truncation":{"direction":"Left"},)"
      R"("decoder":{"type":"WordPiece","prefix":"##"},"model":{"unk_token":"?","continuing_subword_prefix":"##",)"
      R"("max_input_chars_per_word":9,"vocab":{"?":0,"t":1,"##y":2,"##pe":3,"e":4,",":5}}})");
  seeds.push_back(
      R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"Strip","strip_left":true},{"type":"Lowercase"},)"
      R"({"type":"Precompiled","precompiled_charsmap":")" +
      character_map_seed() +
      R"("},{"type":"StripAccents"}]},)"
      R"("pre_tokenizer":{"type":"WhitespaceSplit"},"post_processor":{"type":"TemplateProcessing",)"
      R"("single":[{"Sequence":{}}],"pair":[{"Sequence":{"id":"B","type_id":1}},{"Sequence":{"id":"A"}}]},)"
      R"("model":{"unk_id":0,"vocab":[["?",0],["t",-2.5],["é",-3],["typ",-4],["y",-1e300]]}})");
  return seeds;
}

void read_tokenizer(std::string_view input) {
  const auto tokenizer = data::Tokenizer::parse(std::string(input), "input");
  const std::vector<std::int32_t> tokens = tokenizer.encode(input);
  ensure(std::ranges::all_of(tokens, [&](std::int32_t id) { return id >= 0 && id < tokenizer.size(); }),
         "a token lies within the vocabulary");
  tokenizer.decode(tokens);
  ensure(tokenizer.encode_input(input, {}, 1 << 30).tokens == tokens, "an encoder's input has the text's tokens");
  const data::ByteRange half{0, input.size() / 2};
  data::TextStream stream(tokenizer);
  const data::Encoding encoding = tokenizer.encode_with_ranges(input, std::span(&half, 1));
  for (std::size_t i = 0, done = 0; i < encoding.tokens.size(); ++i) {
    const auto [begin, end] = encoding.ranges.at(i);
    ensure(std::exchange(done, end) <= begin && begin <= end && end <= input.size(), "ranges go forwards in the text");
    ensure(detail::is_utf8(stream.add(encoding.tokens[i])), "a stream gives whole characters");
  }
  if (detail::rules_of(tokenizer).for_pair.empty()) return;
  const data::EncoderInput pair = tokenizer.encode_input(input, input.substr(half.end), 64);
  ensure(pair.tokens.size() <= 64 && pair.types.size() == pair.tokens.size(), "a pair is cut to its length");
}

/// The tokenizer of bytes, with words cut apart, a few merges, and an added token.
data::Tokenizer merging_tokenizer() {
  Json json = Json::parse(data::Tokenizer().json());
  Json& vocabulary = json["model"]["vocab"];
  for (const std::string merge : {"e e", "t h", "th e", "Ġ the", "ee e", "Ã ©", "Ġ Ġ"}) {
    const std::size_t id = vocabulary.size();
    vocabulary[std::string(merge).erase(merge.find(' '), 1)] = id;
    json["model"]["merges"].push_back(merge);
  }
  json["added_tokens"] = Json::array({{{"id", vocabulary.size()}, {"content", "<|end|>"}}});
  json["pre_tokenizer"] = Json::parse(tokenizer_seeds()[1])["pre_tokenizer"];
  return data::Tokenizer::parse(json.dump(), "merging");
}

void tokenize(std::string_view input) {
  static const data::Tokenizer tokenizer = merging_tokenizer();
  ensure(tokenizer.decode(tokenizer.encode(input)) == input, "tokens spell the text that they were made of");
}

Seeds text_seeds() { return {"It's the  café's 1024th\r\n\teeeee<|end|> 日本語 ½ \U0001F600 \xE2\x82"}; }

void read_json_lines(std::string_view input) {
  const auto take = [](std::string_view piece, const std::filesystem::path& /*file*/) {
    ensure(detail::is_utf8(piece), "a piece of a document is UTF-8");
  };
  detail::Corpus(write("input.jsonl", input), "text").read(take, [] {});
}

Seeds json_lines_seeds() {
  return {"\xEF\xBB\xBF{\"text\":\"caf\\u00e9 \\ud83d\\ude00\"}\r\n\n{\"id\":[1],\"text\":\"\xC3\xA9\"}",
          "{\"text\":\"caf\xE9\"}\n", " [{\"text\":\"a\\\"]\",\"id\":[{}]},\n\"\x82\xCD\x82\xA2\",null]",
          "\xFF\xFE[\0\"\0x\0\"\0]\0"s};
}

/// The first byte chooses the kind and the options.
void read_conversations(std::string_view input) {
  if (input.empty()) return;
  static const detail::ChatFormat format = test::terse_chat_format();
  Config config = Config::parse((input[0] & 2) != 0 ? "data.valid = 0.5" : "");
  config.set("data.path", write("conversations", input.substr(1)).string());
  const data::Splits splits = ((input[0] & 1) != 0 ? detail::read_preferences : detail::read_chat)(config, format, 200);
  for (const auto& rows : {splits.train, splits.valid}) {
    for (std::int64_t row = 0; rows && row < rows->size(); ++row) {
      const HostTensor target = rows->sample(row).target;
      const auto targets = std::ranges::count_if(target.values<std::int32_t>(), [](int id) { return id >= 0; });
      ensure(targets >= 1 && targets <= splits.preparation->signature().most_targets,
             "a row has targets, and no more than its signature says");
    }
  }
}

Seeds conversation_seeds() {
  return {R"(0{"tools":[{"name":"f"}],"messages":[{"role":"user","content":[{"type":"text","text":"q"}]},)"
          R"({"role":"assistant","weight":1,"tool_calls":[{"function":{"name":"f","arguments":"{\"a\":1}"}}]},)"
          R"({"role":"tool","content":{"b":2}},{"role":"assistant","content":"é"}]})",
          R"(2[{"system":"s","tools":"[]","conversations":[{"from":"human","value":"q"},{"from":"function_call",)"
          R"("value":"{\"name\":\"f\"}"}]},{"history":[["a","b"]],"instruction":"c","input":"","output":1}])",
          R"(1{"prompt":[{"role":"user","content":"q"}],"chosen":{"from":"gpt","value":"a"},"rejected":"b"})",
          "2prompt,completion\nq,\"a,\nb\"\n\"[{\"\"role\"\":\"\"user\"\",\"\"content\"\":\"\"r\"\"}]\",c\n"};
}

void read_parquet(std::string_view input) {
  const detail::ParquetFile file(write("input.parquet", input));
  std::vector<int> columns(file.columns().size());
  std::iota(columns.begin(), columns.end(), 0);
  file.read(columns, [](const detail::ParquetReader::Row& row, std::int64_t /*number*/) {
    for (const auto& value : row) {
      ensure(!value.is_string() || detail::is_utf8(value.get<std::string>()), "a string is UTF-8");
    }
  });
}

Seeds parquet_seeds() {
  Seeds seeds;
  for (const char* const name : {"chat", "chat-json", "table", "text"}) {
    seeds.push_back(detail::read_file(test::parquet_file(name), 1 << 20));
  }
  return seeds;
}

void read_job(std::string_view input) {
  const Config config = Config::parse(input);
  config.get("seed", 0);
  config.get("model.hidden", std::vector<std::int64_t>{1});
  config.choice("model.kind", {"mlp", "cnn"}, "mlp");
  config.find<double>("optimizer.lr");
  config.find<std::string>("data.path");
  config.reject_unknown_keys();
  config.to_toml();
}

Seeds job_seeds() {
  return {
      "seed = 0x1_0 # a\r\ndata.path = \"a\\u00e9\"\noptimizer = {lr = 1e-3}\n[model]\nkind = '''cnn'''\nhidden = [1, "
      "2]\n"};
}

Seeds exif_seeds() {
  return {"MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s,
          "II*\0\x08\0\0\0\2\0\x0F\1\2\0\1\0\0\0\0\0\0\0\x12\1\4\0\1\0\0\0\3\0\0\0"s};
}

void read_exif(std::string_view input) { detail::exif_orientation(input); }

void read_image(std::string_view input) {
  const detail::PictureHeader header = detail::codec_of(input).header(input);
  if (std::int64_t{header.width} * header.height > 100000) return;  // More only takes longer.
  const detail::ImageTransform transform{.height = 5,
                                         .width = 7,
                                         .crop_ratio = 0.8,
                                         .interpolation = static_cast<data::Interpolation>(input.size() % 2),
                                         .min_area = 0.05,
                                         .flip = true};
  HostTensor sample(transform.input());
  transform.apply(input, std::nullopt, sample.bytes());
  transform.apply(input, input.size(), sample.bytes());
}

Seeds image_seeds() {
  const auto picture = test::Picture::busy(35, 18);
  const std::string exif = "Exif\0\0"s + exif_seeds()[0];
  const auto small = test::Picture::busy(8, 6);
  const std::vector<std::uint16_t> deep(small.rgb.begin(), small.rgb.begin() + 24);
  return {test::Picture::busy(6, 5).png(),
          picture.jpeg(true),
          test::png_of(4, 3, PNG_FORMAT_LINEAR_Y_ALPHA, deep),
          test::webp_of(6, 6, small.rgb),
          test::gif_of(9, 9, small.rgb, true, 0),
          test::tiff_of(6, 6, small.rgb),
          test::tiff_of(3, 4, deep),
          test::bmp_of(small),
          test::bmp_file(3, 2, 8, 1, "abc\0def\0"s, "\3\0\0\0\0\3\1\0\1\0\0\1"s),
          picture.jpeg().insert(2, "\xFF\xE1\0"s + static_cast<char>(exif.size() + 2) + exif)};
}

}  // namespace

std::span<const Target> file_targets() {
  static constexpr Target table[] = {{"safetensors", read_safetensors, safetensors_seeds},
                                     {"quantized", read_quantized, quantized_seeds},
                                     {"shard_index", read_shard_index, shard_index_seeds},
                                     {"idx", read_idx, idx_seeds},
                                     {"csv", read_csv, csv_seeds},
                                     {"workbook", read_workbook, workbook_seeds},
                                     {"preparation", read_preparation, preparation_seeds},
                                     {"tokenizer", read_tokenizer, tokenizer_seeds},
                                     {"text", tokenize, text_seeds},
                                     {"json_lines", read_json_lines, json_lines_seeds},
                                     {"conversations", read_conversations, conversation_seeds},
                                     {"parquet", read_parquet, parquet_seeds},
                                     {"job", read_job, job_seeds},
                                     {"exif", read_exif, exif_seeds},
                                     {"image", read_image, image_seeds}};
  return table;
}

}  // namespace troupe::fuzz
