// An interpreter for fused elementwise ops. It works on tiles that stay in the first-level cache, a term at a time, so
// memory is passed through once however long the chain, and nothing has to be compiled at run time.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/special-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Computes a term for a tile, in whole vectors. Each element takes four bytes.
using Loop = void (*)(const void* first, const void* second, const void* third, void* to, Index count);

template <class T, int Arity, class Formula>
void apply_formula(const void* first, const void* second, const void* third, void* to, Index count) {
  const auto* const a = static_cast<const T*>(first);
  const auto* const b = static_cast<const T*>(second);
  const auto* const c = static_cast<const T*>(third);
  HWY_UNROLL(2)
  for (Index i = 0; i < count; i += lanes) {
    const auto y = Formula::of(load(a + i), Arity > 1 ? load(b + i) : 0, Arity > 2 ? load(c + i) : 0);
    store(y, static_cast<hn::TFromV<decltype(y.raw)>*>(to) + i);
  }
}

#define TROUPE_FORMULA(name, value)                                              \
  struct name##_formula {                                                        \
    template <class V>                                                           \
    static HWY_INLINE auto of(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { \
      return value;                                                              \
    }                                                                            \
  };
#define TROUPE_FUNCTION(name, form, domain, value, ...) TROUPE_FORMULA(name, value)
#include "troupe/ops/functions.def"
TROUPE_FORMULA(same, a)
TROUPE_FORMULA(bf16, rounded_to_bf16(a))
TROUPE_FORMULA(int_to_bf16, rounded_to_bf16(to_floats(a)))
TROUPE_FORMULA(int_to_float, to_floats(a))
TROUPE_FORMULA(float_to_int, to_ints(a))
TROUPE_FORMULA(float_to_bool, to_ints(select(a != 0, 1, 0)))
TROUPE_FORMULA(int_to_bool, select(a != 0, 1, 0))
TROUPE_FORMULA(float_to_u8, Ints(hn::And(to_ints(a).raw, Ints(255).raw)))
TROUPE_FORMULA(int_to_u8, Ints(hn::And(a.raw, Ints(255).raw)))
#undef TROUPE_FORMULA

Loop cast_loop(DType from, DType to) {
  using Int = std::int32_t;
  // By DType: boolean, u8, i32, bf16, f32.
  constexpr Loop from_floats[] = {apply_formula<float, 1, float_to_bool_formula>,
                                  apply_formula<float, 1, float_to_u8_formula>,
                                  apply_formula<float, 1, float_to_int_formula>, apply_formula<float, 1, bf16_formula>,
                                  apply_formula<float, 1, same_formula>};
  constexpr Loop from_ints[] = {apply_formula<Int, 1, int_to_bool_formula>, apply_formula<Int, 1, int_to_u8_formula>,
                                apply_formula<Int, 1, same_formula>, apply_formula<Int, 1, int_to_bf16_formula>,
                                apply_formula<Int, 1, int_to_float_formula>};
  return (is_floating(from) ? from_floats : from_ints)[static_cast<int>(to)];
}

template <Domain domain, int Arity, class Formula>
Loop formula_loop(DType dtype) {
  if constexpr (domain == Domain::numbers) {
    if (!is_floating(dtype)) return apply_formula<std::int32_t, Arity, Formula>;
  }
  return apply_formula<std::conditional_t<domain == Domain::integers, std::int32_t, float>, Arity, Formula>;
}

Loop loop_of(const Term& term, const std::vector<Term>& terms) {
  switch (term.function) {
#define TROUPE_FUNCTION(name, form, domain, ...) \
  case Function::name:                           \
    return formula_loop<Domain::domain, arity(Form::form), name##_formula>(term.dtype);
#include "troupe/ops/functions.def"
    case Function::cast:
      return cast_loop(terms[term.arguments[0]].dtype, term.dtype);
    default:
      return nullptr;
  }
}

/// Moves the elements from `begin` on, counted in row-major order, between an operand and a tile.
using Transfer = void (*)(const View& view, void* memory, Index begin, void* tile, Index count);

template <class T, bool Loads>
void transfer(const View& view, void* memory, Index begin, void* tile, Index count) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::int32_t, float>;
  const Index width = view.shape.back();
  const Index stride = view.strides.back();
  const Index row_stride = view.rank() > 1 ? view.strides[view.rank() - 2] : 0;
  T* row = nullptr;
  Index rows_left = 0;  // Before the next-to-last dimension ends. Within it, no row needs a division.
  for (Index done = 0, column = begin % width; done < count; column = 0, row += row_stride, --rows_left) {
    if (rows_left == 0) {
      Index rest = (begin + done) / width;
      rows_left = view.rank() > 1 ? view.shape[view.rank() - 2] - (rest % view.shape[view.rank() - 2]) : 1;
      row = static_cast<T*>(memory);
      for (int d = view.rank() - 2; d >= 0; rest /= view.shape[d--]) row += rest % view.shape[d] * view.strides[d];
    }
    const Index run = std::min(count - done, width - column);
    T* const at = row + (column * stride);
    Wide* const wide = static_cast<Wide*>(tile) + std::exchange(done, done + run);

    const bool fills_vectors = 2 * run > lanes;  // Masked loads and stores cost as much as several plain ones.
    if (stride == 1 && fills_vectors) {
      for (Index i = 0; i < run; i += lanes) {
        Loads ? store(load(at + i, run - i), wide + i, run - i) : store(load(wide + i, run - i), at + i, run - i);
      }
    } else if (Loads && stride == 0 && fills_vectors) {
      const Lanes<Wide> value = convert<Wide>(*at);
      for (Index i = 0; i < run; i += lanes) store(value, wide + i, run - i);
    } else {
      for (Index i = 0; i < run; ++i)
        Loads ? void(wide[i] = convert<Wide>(at[i * stride])) : void(at[i * stride] = convert<T>(wide[i]));
    }
  }
}

struct Access {
  View view;
  Transfer transfer_tile;

  template <bool Loads>
  static Access to(View view) {
    constexpr Transfer by_dtype[] = {transfer<std::uint8_t, Loads>, transfer<std::uint8_t, Loads>,
                                     transfer<std::int32_t, Loads>, transfer<BFloat16, Loads>, transfer<float, Loads>};
    coalesce({&view, 1});
    return {view, by_dtype[static_cast<int>(view.dtype)]};
  }
};

/// Whether an operand lies in memory as it would in a tile.
bool is_plain(const View& view) { return size_of(view.dtype) == 4 && view.contiguous(); }

class Interpreter {
 public:
  Interpreter(const Elementwise& op, const Operands& operands) : size_(operands.outputs.front().size()) {
    for (const View& view : operands.inputs) inputs_.push_back(Access::to<true>(view));
    for (const View& view : operands.outputs) outputs_.push_back(Access::to<false>(view));
    results_ = op.results;
    for (const Term& term : op.terms) add_step(term, loop_of(term, op.terms));
    assign_registers();
    find_direct_outputs();
    tile_ = std::clamp<Index>(16 * 1024 / 4 / registers_ / 64 * 64, shortest_tile, 1024);
    if (size_ >= beyond_the_cache && std::ssize(steps_) >= long_chain) share_out_prefetches();
  }

  Index tiles() const { return divide_up(size_, tile_); }

  /// A term that stays in the cache costs about a quarter of a pass through memory.
  Index cost() const { return tile_ * divide_up(std::ssize(varying_) + 1, 4); }

  void run(const Addresses& at, Index begin, Index end) const {
    alignas(64) std::array<float, Elementwise::max_terms * shortest_tile> storage;
    for (Index r = 0; size_ % lanes != 0 && r < registers_; ++r)  // The lanes behind the last element.
      store(Floats(0), &storage[(r * tile_) + (size_ % tile_ / lanes * lanes)]);
    const std::uint32_t may_be_direct = direct_outputs(at);
    std::array<void*, Elementwise::max_terms> values;
    for (Index tile = begin; tile < end; ++tile) {
      const Index start = tile * tile_;
      const Index count = std::min(tile_, size_ - start);
      const bool is_whole = count % lanes == 0;
      const std::uint32_t direct = is_whole ? may_be_direct : 0;
      for (const int t : tile == begin ? all_ : varying_) {
        const Step& step = steps_[t];
        const auto& [function, dtype, arguments, constant] = step.term;
        void* to = &storage[step.in_register * tile_];
        for (const auto [input, offset] : step.ahead) __builtin_prefetch(at.input<float>(input) + start + offset);
        if (step.loop != nullptr) {
          if (step.output >= 0 && (direct >> step.output & 1) != 0) to = at.output<float>(step.output) + start;
          step.loop(values[arguments[0]], values[arguments[1]], values[arguments[2]], to, count);
        } else if (step.in_place && is_whole) {
          to = static_cast<float*>(at.inputs[arguments[0]]) + start;
        } else if (function == Function::input) {
          const Access& input = inputs_[arguments[0]];
          input.transfer_tile(input.view, at.inputs[arguments[0]], start, to, count);
        } else {
          is_floating(dtype) ? void(std::fill_n(static_cast<float*>(to), count, constant))
                             : void(std::fill_n(static_cast<std::int32_t*>(to), count, constant));
        }
        values[t] = to;
      }
      for (std::size_t o = 0; o < outputs_.size(); ++o) {
        if ((direct >> o & 1) == 0)
          outputs_[o].transfer_tile(outputs_[o].view, at.outputs[o], start, values[results_[o]], count);
      }
    }
  }

 private:
  static constexpr Index shortest_tile = 192;
  static constexpr Index beyond_the_cache = 1 << 18;
  static constexpr Index long_chain = 16;

  /// A cache line of an input, by its first element from the start of the present tile.
  struct Line {
    int input;
    int offset;
  };

  struct Step {
    Term term;
    Loop loop = nullptr;
    bool uniform = false;   ///< It is the same in every tile.
    bool in_place = false;  ///< An input that is read where it lies.
    int last_use = 0;
    int in_register = 0;  ///< A register is room for one tile.
    int output = -1;      ///< That it may write itself, so that its stores overlap its arithmetic.
    std::vector<Line> ahead;
  };

  void add_step(Term term, Loop loop) {
    const int t = static_cast<int>(steps_.size());
    Step step{.loop = loop, .uniform = term.function == Function::constant, .last_use = t};
    if (term.function == Function::input) {
      const View& view = inputs_[term.arguments[0]].view;
      step.uniform = view.strides == Shape{0};
      // A result has to be a copy, in case another output replaces this input.
      step.in_place = is_plain(view) && std::ranges::count(results_, t) == 0;
    }
    for (int i = 0; loop != nullptr && i < 3; ++i) {
      if (i >= arity(term.function)) term.arguments[i] = term.arguments[0];
      steps_[term.arguments[i]].last_use = t;
    }
    step.term = term;
    all_.push_back(t);
    if (!step.uniform) varying_.push_back(t);
    steps_.push_back(step);
  }

  /// Terms take turns in as few registers as can be, so that those stay in the first-level cache.
  void assign_registers() {
    std::vector<int> busy_until;
    for (int t = 0; t < std::ssize(steps_); ++t) {
      Step& step = steps_[t];
      const auto free = std::ranges::find_if(busy_until, [&](int last) { return last <= t && !step.uniform; });
      step.in_register = static_cast<int>(free - busy_until.begin());
      if (free == busy_until.end()) busy_until.emplace_back();
      const bool stays = step.uniform || std::ranges::count(results_, t) > 0;
      busy_until[step.in_register] = stays ? std::numeric_limits<int>::max() : step.last_use;
    }
    registers_ = std::ssize(busy_until);
  }

  void find_direct_outputs() {
    for (int o = 0; o < std::ssize(outputs_); ++o) {
      Step& result = steps_[results_[o]];
      if (result.loop == nullptr || result.output >= 0 || !is_plain(outputs_[o].view)) continue;
      result.output = o;
      direct_ |= 1U << o;
      for (int t = 0; t < std::ssize(steps_); ++t) {
        const Step& step = steps_[t];
        if (step.term.function == Function::input && (step.in_place ? step.last_use : t) > results_[o])
          read_later_.emplace_back(o, step.term.arguments[0]);
      }
    }
  }

  /// A bit for each output that its term can write, since it replaces no input that is still to be read.
  std::uint32_t direct_outputs(const Addresses& at) const {
    std::uint32_t direct = direct_;
    for (const auto& [output, input] : read_later_) {
      if (at.outputs[output] == at.inputs[input]) direct &= ~(1U << output);
    }
    return direct;
  }

  /// Gives each term that computes a share of the next tile's inputs to ask for. Otherwise memory would stand idle
  /// during a long chain, such as an optimizer's, and the arithmetic would then wait for it.
  void share_out_prefetches() {
    std::vector<Line> lines;
    for (int offset = 0; offset < tile_; offset += 64 / 4) {
      for (int input = 0; input < std::ssize(inputs_); ++input) {
        if (is_plain(inputs_[input].view)) lines.push_back({input, static_cast<int>(tile_) + offset});
      }
    }
    std::vector<Step*> computing;
    for (Step& step : steps_) {
      if (step.loop != nullptr) computing.push_back(&step);
    }
    for (std::size_t i = 0; i < lines.size() && !computing.empty(); ++i) {
      computing[i * computing.size() / lines.size()]->ahead.push_back(lines[i]);
    }
  }

  Index size_;
  Index tile_ = 0;
  Index registers_ = 0;
  std::vector<Step> steps_;
  std::vector<int> all_;
  std::vector<int> varying_;  ///< The terms that are not uniform.
  std::vector<Access> inputs_;
  std::vector<Access> outputs_;
  std::vector<int> results_;
  std::uint32_t direct_ = 0;
  std::vector<std::pair<int, int>> read_later_;  ///< Outputs, with inputs that are read after their terms.
};

}  // namespace

Kernel elementwise(const Elementwise& op, const Operands& operands, Context& context) {
  return {[&context, interpreter = Interpreter(op, operands)](const Addresses& at) HWY_ATTR {
    context.parallel(interpreter.tiles(), interpreter.cost(),
                     [&](Index begin, Index end) HWY_ATTR { interpreter.run(at, begin, end); });
  }};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(elementwise, Elementwise)
}  // namespace troupe::cpu
#endif
