#pragma once

// Bodies that work along the middle dimension of [outer, middle, inner]. Integers are added as unsigned, to wrap.

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// Which element of a line of the table each of the picks stands for.
struct Picking {
  Grid table;
  Grid picks;
  bool shared = false;  ///< Whether one list of indices serves all lines; else they are shaped like the picks.

  /// The offset in the table, or -1 for an index that is out of range.
  constexpr Index place(const std::int32_t* indices, Index i, Index j, Index k) const {
    const Index chosen = indices[shared ? j : picks.offset(i, j, k)];
    return chosen >= 0 && chosen < table.middle ? table.offset(i, chosen, k) : -1;
  }
};

/// For each pick: the table and i32 indices give the picks.
template <class Bits>
struct Gather {
  Picking picking;
  Bits missing;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index i, Index j, Index k) const {
    const Index place = picking.place(at.input<std::int32_t>(1), i, j, k);
    at.output<Bits>()[picking.picks.offset(i, j, k)] = place < 0 ? missing : at.input<Bits>(0)[place];
  }
};

/// For each line: the picks and i32 indices give the table of their sums, added in the order of the picks.
template <class T>
struct Scatter {
  Picking picking;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index i, Index /*j*/, Index k) const {
    T* const sums = at.output<T>();
    for (Index j = 0; j < picking.table.middle; ++j) sums[picking.table.offset(i, j, k)] = 0;
    for (Index j = 0; j < picking.picks.middle; ++j) {
      const Index place = picking.place(at.input<std::int32_t>(1), i, j, k);
      if (place >= 0) sums[place] += at.input<T>(0)[picking.picks.offset(i, j, k)];
    }
  }
};

/// For each element of rows[outer, middle, inner]: a table, the rows and i32 places[outer, middle] give the table with
/// each row at its place. The places of one table differ, and one that is out of range drops its row.
template <class Bits>
struct PutRows {
  Grid table;
  Grid rows;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index i, Index j, Index k) const {
    const Index place = at.input<std::int32_t>(2)[(i * rows.middle) + j];
    if (place < 0 || place >= table.middle) return;
    at.output<Bits>()[table.offset(i, place, k)] = at.input<Bits>(1)[rows.offset(i, j, k)];
  }
};

struct ScanSettings {
  bool product = false;
  bool reverse = false;
  bool exclusive = false;  ///< Whether an element is left out of its own result.
};

/// For each line: its running sums or products.
template <class T, class Total>
struct Scan {
  Grid lines;
  ScanSettings settings;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index i, Index /*j*/, Index k) const {
    Total total = settings.product ? 1 : 0;
    for (Index j = 0; j < lines.middle; ++j) {
      const Index place = lines.offset(i, settings.reverse ? lines.middle - 1 - j : j, k);
      const Total before = total;
      total = settings.product ? total * at.input<T>(0)[place] : total + at.input<T>(0)[place];
      at.output<T>()[place] = static_cast<T>(settings.exclusive ? before : total);
    }
  }
};

/// For each result: f32 lines times a sparse matrix, given as where each of its rows begins, its columns and weights.
struct Resample {
  Grid from;
  Grid to;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index i, Index j, Index k) const {
    float sum = 0;
    for (int tap = at.input<std::int32_t>(1)[j]; tap < at.input<std::int32_t>(1)[j + 1]; ++tap) {
      sum += at.input<float>(3)[tap] * at.input<float>(0)[from.offset(i, at.input<std::int32_t>(2)[tap], k)];
    }
    at.output<float>()[to.offset(i, j, k)] = sum;
  }
};

}  // namespace troupe::detail
