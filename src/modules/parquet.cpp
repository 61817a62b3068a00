#include <arrow/api.h>
#include <arrow/extension_type.h>
#include <arrow/util/utf8.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <cmath>

#include "troupe/data/detail/parquet/module.hpp"

namespace troupe::detail {
namespace {

using Value = nlohmann::ordered_json;

template <class T>
T unwrapped(arrow::Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(result).ValueUnsafe();
}

/// Makes JSON of the elements of arrays, and counts their bytes.
class Converter {
 public:
  std::size_t bytes() const { return bytes_; }

  Value value(const arrow::Array& array, std::int64_t at) {
    ++bytes_;
    if (array.IsNull(at)) return {};
    switch (array.type_id()) {
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return text(static_cast<const arrow::BinaryArray&>(array).GetView(at));
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return text(static_cast<const arrow::LargeBinaryArray&>(array).GetView(at));
      case arrow::Type::STRING_VIEW:
      case arrow::Type::BINARY_VIEW:
        return text(static_cast<const arrow::BinaryViewArray&>(array).GetView(at));
      case arrow::Type::LIST:
        return list(*static_cast<const arrow::ListArray&>(array).value_slice(at));
      case arrow::Type::LARGE_LIST:
        return list(*static_cast<const arrow::LargeListArray&>(array).value_slice(at));
      case arrow::Type::FIXED_SIZE_LIST:
        return list(*static_cast<const arrow::FixedSizeListArray&>(array).value_slice(at));
      case arrow::Type::MAP:
        return map(*static_cast<const arrow::MapArray&>(array).value_slice(at));
      case arrow::Type::STRUCT:
        return object(static_cast<const arrow::StructArray&>(array), at);
      case arrow::Type::DICTIONARY: {
        const auto& codes = static_cast<const arrow::DictionaryArray&>(array);
        return value(*codes.dictionary(), codes.GetValueIndex(at));
      }
      case arrow::Type::EXTENSION:
        return extended(static_cast<const arrow::ExtensionArray&>(array), at);
      default:
        return scalar(*unwrapped(array.GetScalar(at)));
    }
  }

 private:
  Value text(std::string_view bytes) {
    bytes_ += bytes.size();
    return arrow::util::ValidateUTF8(bytes) ? Value(bytes) : Value::binary({});
  }

  Value list(const arrow::Array& elements) {
    Value all = Value::array();
    for (std::int64_t i = 0; i < elements.length(); ++i) all.push_back(value(elements, i));
    return all;
  }

  /// A column has each field that any of its rows has, and null in the other rows.
  Value object(const arrow::StructArray& array, std::int64_t at) {
    Value::object_t members;
    for (int i = 0; i < array.num_fields(); ++i) {
      Value member = value(*array.field(i), at);
      if (member.is_null()) continue;
      const std::string& name = array.type()->field(i)->name();
      bytes_ += name.size();
      if (arrow::util::ValidateUTF8(name)) members.emplace_back(name, std::move(member));
    }
    return members;
  }

  Value map(const arrow::Array& entries) {
    const auto& pairs = static_cast<const arrow::StructArray&>(entries);
    Value::object_t members;
    for (std::int64_t i = 0; i < pairs.length(); ++i) {
      const Value key = value(*pairs.field(0), i);
      members.emplace_back(key.is_string() ? key.get<std::string>() : key.dump(), value(*pairs.field(1), i));
    }
    return members;
  }

  /// Hugging Face keeps values of differing shapes as the text of their JSON.
  Value extended(const arrow::ExtensionArray& array, std::int64_t at) {
    constexpr int deepest = 64;
    Value stored = value(*array.storage(), at);
    if (array.extension_type()->extension_name() != "arrow.json" || !stored.is_string()) return stored;
    return Value::parse(stored.get_ref<const std::string&>(), [](int depth, Value::parse_event_t, const Value&) {
      if (depth > deepest) throw std::runtime_error("its JSON nests too deeply");
      return true;
    });
  }

  Value scalar(const arrow::Scalar& one) {
    const arrow::Type::type type = one.type->id();
    if (type == arrow::Type::BOOL) return static_cast<const arrow::BooleanScalar&>(one).value;
    if (type == arrow::Type::DURATION) return static_cast<const arrow::DurationScalar&>(one).value;
    if (type == arrow::Type::DOUBLE) return number(static_cast<const arrow::DoubleScalar&>(one).value);
    if (type == arrow::Type::FLOAT) {  // By its shortest digits, so that 0.1 stays 0.1.
      return number(std::strtod(fmt::to_string(static_cast<const arrow::FloatScalar&>(one).value).c_str(), nullptr));
    }
    const std::string spelling = one.ToString();
    if (arrow::is_floating(type)) return number(std::strtod(spelling.c_str(), nullptr));
    return arrow::is_integer(type) ? Value::parse(spelling) : text(spelling);
  }

  static Value number(double real) {
    return std::isnan(real) ? Value() : std::isinf(real) ? Value(fmt::to_string(real)) : Value(real);
  }

  std::size_t bytes_ = 0;
};

void gather_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) gather_leaves(child, leaves);
}

class ArrowReader final : public ParquetReader {
 public:
  explicit ArrowReader(const char* file) {
    // Reading a little at a time keeps memory small, however large a row group is.
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows(/*use_threads=*/false);
    rows.set_pre_buffer(false);
    rows.set_batch_size(256);
    rows.set_arrow_extensions_enabled(true);
    reader_ = unwrapped(parquet::arrow::FileReader::Make(
        arrow::system_memory_pool(), parquet::ParquetFileReader::OpenFile(file, /*memory_map=*/false, pages), rows));

    const auto metadata = reader_->parquet_reader()->metadata();
    for (const parquet::arrow::SchemaField& field : reader_->manifest().schema_fields) {
      ParquetColumn& column = columns_.emplace_back(field.field->name(), !field.is_leaf());
      gather_leaves(field, leaves_.emplace_back());
      for (int group = 0; group < metadata->num_row_groups(); ++group) {
        const auto chunks = metadata->RowGroup(group);
        for (const int leaf : leaves_.back()) {
          column.values += std::clamp<std::int64_t>(chunks->ColumnChunk(leaf)->num_values(), 0, INT32_MAX);
        }
      }
    }
  }

  const std::vector<ParquetColumn>& columns() const override { return columns_; }

  void read(std::span<const int> columns, const std::function<void(Row&, std::size_t)>& take) override {
    std::vector<int> leaves;
    for (const int column : columns) leaves.insert(leaves.end(), leaves_[column].begin(), leaves_[column].end());
    Row row(columns.size());
    for (int group = 0; group < reader_->num_row_groups(); ++group) {
      const auto batches = unwrapped(reader_->GetRecordBatchReader({group}, leaves));
      while (const auto batch = unwrapped(batches->Next())) {
        if (const arrow::Status status = batch->ValidateFull(); !status.ok())
          throw std::runtime_error(status.message());
        const arrow::ArrayVector& arrays = batch->columns();
        for (std::int64_t at = 0; at < batch->num_rows(); ++at) {
          Converter converter;
          for (std::size_t i = 0; i < row.size(); ++i) row[i] = converter.value(*arrays.at(i), at);
          take(row, converter.bytes());
        }
      }
    }
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<ParquetColumn> columns_;
  std::vector<std::vector<int>> leaves_;  ///< For each column, the numbers of those in which the file stores it.
};

}  // namespace

void troupe_open_parquet(const char* file, std::unique_ptr<ParquetReader>& reader) {
  arrow::util::InitializeUTF8();
  reader = std::make_unique<ArrowReader>(file);
}

}  // namespace troupe::detail
