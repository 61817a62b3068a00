#include "troupe/ops/detail/put_rows.hpp"

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/indexing.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {

Tensor put_rows(const Tensor& table, const Tensor& places, const Tensor& rows) {
  expect(is_floating(table.dtype()) && table.rank() == 3 && places.rank() == 2 && places.size(0) == table.size(0) &&
             rows.type() == TensorType{table.dtype(), {table.size(0), places.size(1), table.size(2)}},
         "a cache", "table[batch, capacity, width], places[batch, n] and rows[batch, n, width] of the table's dtype",
         {table, places, rows});
  const Grid grid = lines_of(rows, 1);
  Indexed op("put_rows", PutRows<std::uint32_t>{lines_of(table, 1), grid}, grid);
  if (table.dtype() == DType::bf16) op.body = PutRows<std::uint16_t>{lines_of(table, 1), grid};
  op.updates = true;
  return for_each(std::move(op), {table, rows, cast(places, DType::i32)}, {table.type()}).front();
}

}  // namespace troupe::detail
