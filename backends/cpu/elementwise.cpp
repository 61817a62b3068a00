// An interpreter for fused elementwise ops. It works on tiles that stay in the first-level cache, a term at a time, so
// memory is passed through once however long the chain, and nothing has to be compiled at run time.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/special-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Computes a term for a tile, whose length is a multiple of the lanes. Each element takes four bytes.
using Loop = void (*)(const void* const* arguments, void* to, Index count);

template <class T, int Arity, class Formula>
void apply_formula(const void* const* arguments, void* to, Index count) {
  const auto* const a = static_cast<const T*>(arguments[0]);
  const auto* const b = static_cast<const T*>(arguments[1]);
  const auto* const c = static_cast<const T*>(arguments[2]);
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
  for (Index done = 0; done < count;) {
    Index rest = begin + done;
    const Index run = std::min(count - done, width - (rest % width));
    T* at = static_cast<T*>(memory);
    for (int d = view.rank() - 1; d >= 0; rest /= view.shape[d--]) at += rest % view.shape[d] * view.strides[d];
    Wide* const wide = static_cast<Wide*>(tile) + std::exchange(done, done + run);

    if (stride == 1) {
      for (Index i = 0; i < run; i += lanes) {
        Loads ? store(load(at + i, run - i), wide + i, run - i) : store(load(wide + i, run - i), at + i, run - i);
      }
    } else if (Loads && stride == 0) {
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
  Interpreter(const Elementwise& op, const Operands& operands) : op_(op), size_(operands.outputs.front().size()) {
    for (const View& view : operands.inputs) inputs_.push_back(Access::to<true>(view));
    for (const View& view : operands.outputs) outputs_.push_back(Access::to<false>(view));
    for (int t = 0; const Term& term : op.terms) {
      Step step{.loop = loop_of(term, op.terms)};
      if (term.function == Function::input) {
        const View& view = inputs_[term.arguments[0]].view;
        step.uniform = view.strides == Shape{0};
        // A result has to be a copy, in case another output replaces this input.
        step.in_place = is_plain(view) && std::ranges::count(op.results, t) == 0;
      }
      steps_.push_back(step);
      ++t;
    }
    for (std::size_t o = 0; o < outputs_.size(); ++o) {
      const bool is_last = op.results[o] + 1 == std::ssize(steps_) && steps_.back().loop != nullptr;
      if (is_last && is_plain(outputs_[o].view) && std::ranges::count(op.results, op.results[o]) == 1) direct_ = o;
    }
    tile_ = std::clamp<Index>(24 * 1024 / 4 / std::ssize(steps_) / 64 * 64, 192, 1024);
    if (size_ >= beyond_the_cache && std::ssize(steps_) >= long_chain) share_out_prefetches();
  }

  Index tiles() const { return divide_up(size_, tile_); }
  Index cost() const { return tile_ * std::ssize(steps_); }

  void run(const Addresses& at, Index begin, Index end) const {
    alignas(64) std::array<std::byte, Elementwise::max_terms * 192 * 4> storage;
    std::memset(storage.data(), 0, steps_.size() * tile_ * 4);
    std::array<const void*, Elementwise::max_terms> values{};
    for (Index tile = begin; tile < end; ++tile) {
      const Index start = tile * tile_;
      const Index count = std::min(tile_, size_ - start);
      const std::size_t direct = count % lanes == 0 ? direct_ : none;
      for (std::size_t t = 0; t < steps_.size(); ++t) {
        const auto [function, dtype, arguments, constant] = op_.terms[t];
        void* const own = storage.data() + (t * tile_ * 4);
        values[t] = own;
        for (const auto [input, offset] : steps_[t].ahead) __builtin_prefetch(at.input<float>(input) + start + offset);
        if (steps_[t].loop != nullptr) {
          const std::array from{values[arguments[0]], values[arguments[1]], values[arguments[2]]};
          void* const to = direct != none && t + 1 == steps_.size() ? at.output<float>(direct) + start : own;
          steps_[t].loop(from.data(), to, divide_up(count, lanes) * lanes);
        } else if (steps_[t].in_place && count % lanes == 0) {
          values[t] = at.input<float>(arguments[0]) + start;
        } else if (function == Function::input && (tile == begin || !steps_[t].uniform)) {
          const Access& input = inputs_[arguments[0]];
          input.transfer_tile(input.view, at.inputs[arguments[0]], start, own, count);
        } else if (function == Function::constant && tile == begin) {
          is_floating(dtype) ? void(std::fill_n(static_cast<float*>(own), count, constant))
                             : void(std::fill_n(static_cast<std::int32_t*>(own), count, constant));
        }
      }
      for (std::size_t o = 0; o < outputs_.size(); ++o) {
        if (o == direct) continue;
        outputs_[o].transfer_tile(outputs_[o].view, at.outputs[o], start, storage.data() + (op_.results[o] * tile_ * 4),
                                  count);
      }
    }
  }

 private:
  static constexpr std::size_t none = SIZE_MAX;
  static constexpr Index beyond_the_cache = 1 << 18;
  static constexpr Index long_chain = 16;

  /// A cache line of an input, by its first element from the start of the present tile.
  struct Line {
    int input;
    int offset;
  };

  struct Step {
    Loop loop = nullptr;
    bool uniform = false;   ///< An input that is the same in every tile.
    bool in_place = false;  ///< An input that is read where it lies.
    std::vector<Line> ahead;
  };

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

  Elementwise op_;
  Index size_;
  Index tile_;
  std::vector<Step> steps_;
  std::vector<Access> inputs_;
  std::vector<Access> outputs_;
  /// The output that the last term writes itself, so that its stores overlap its arithmetic. No input is read after it.
  std::size_t direct_ = none;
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
