#include "adapters/libtorch/optimizer_state.hpp"

#include <torch/optim.h>

#include <algorithm>
#include <sstream>
#include <typeindex>

#include "troupe/core/error.hpp"

namespace troupe::libtorch::detail {
namespace {

namespace optim = torch::optim;

constexpr const char* archive_name = "archive";

/// What an optimizer keeps for one parameter.
struct Fields {
  std::int64_t* step = nullptr;
  std::map<std::string, torch::Tensor*> required;
  std::map<std::string, torch::Tensor*> optional;  ///< Undefined without some option.
};

template <class State>
Fields adam_fields(State& state) {
  return {&state.step(),
          {{"exp_avg", &state.exp_avg()}, {"exp_avg_sq", &state.exp_avg_sq()}},
          {{"max_exp_avg_sq", &state.max_exp_avg_sq()}}};
}

Fields fields_of(optim::AdamParamState& state) { return adam_fields(state); }
Fields fields_of(optim::AdamWParamState& state) { return adam_fields(state); }
Fields fields_of(optim::AdagradParamState& state) { return {&state.step(), {{"sum", &state.sum()}}}; }
Fields fields_of(optim::SGDParamState& state) { return {nullptr, {{"momentum_buffer", &state.momentum_buffer()}}}; }

Fields fields_of(optim::RMSpropParamState& state) {
  return {&state.step(),
          {{"square_avg", &state.square_avg()}},
          {{"momentum_buffer", &state.momentum_buffer()}, {"grad_avg", &state.grad_avg()}}};
}

struct Kind {
  std::unique_ptr<optim::OptimizerParamState> (*make)();
  Fields (*fields)(optim::OptimizerParamState&);
};

template <class State>
Kind kind_with() {
  return {[]() -> std::unique_ptr<optim::OptimizerParamState> { return std::make_unique<State>(); },
          [](optim::OptimizerParamState& state) { return fields_of(static_cast<State&>(state)); }};
}

/// Null for a user's own, even one that derives from these, since it may keep more.
const Kind* kind_of(const optim::Optimizer& optimizer) {
  static const std::map<std::type_index, Kind> kinds{{typeid(optim::Adagrad), kind_with<optim::AdagradParamState>()},
                                                     {typeid(optim::Adam), kind_with<optim::AdamParamState>()},
                                                     {typeid(optim::AdamW), kind_with<optim::AdamWParamState>()},
                                                     {typeid(optim::RMSprop), kind_with<optim::RMSpropParamState>()},
                                                     {typeid(optim::SGD), kind_with<optim::SGDParamState>()}};
  const auto found = kinds.find(typeid(optimizer));
  return found != kinds.end() ? &found->second : nullptr;
}

HostTensor write_archive(const optim::Optimizer& optimizer) {
  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  std::ostringstream stream;
  archive.save_to(stream);
  const std::string_view bytes = stream.view();
  return {{DType::u8, {std::ssize(bytes)}}, std::as_bytes(std::span(bytes))};
}

torch::serialize::InputArchive open_archive(const HostTensor& bytes, torch::Device device) {
  torch::serialize::InputArchive archive;
  archive.load_from(reinterpret_cast<const char*>(bytes.bytes().data()), bytes.bytes().size(), device);
  return archive;
}

void load_archive(optim::Optimizer& optimizer, torch::Device device, const NamedTensors& state) try {
  const auto found = state.find(archive_name);
  if (found == state.end()) throw InputError("the optimizer's state is that of another kind of optimizer");
  torch::serialize::InputArchive archive = open_archive(found->second, device);
  optimizer.load(archive);
} catch (const c10::Error& error) {
  throw InputError(c10::str("the optimizer cannot load its state: ", error.what_without_backtrace()));
}

/// Gives the fields their values, if the state has any for this parameter, and returns those that it should have.
std::map<std::string, TensorType> load_fields(const Fields& fields, const std::string& name,
                                              const torch::Tensor& parameter, const NamedTensors& state) {
  std::map<std::string, TensorType> expected;
  const auto load = [&](const std::string& field, const torch::Tensor& tensor) {
    const std::string key = c10::str(name, ".", field);
    expected[key] = stored_type(key, tensor);
    if (state.contains(key) && state.at(key).type() == expected[key]) upload(tensor, state.at(key));
  };
  const auto is_saved = [&](const auto& field) { return state.contains(c10::str(name, ".", field.first)); };
  if (std::ranges::none_of(fields.required, is_saved)) return {};
  if (fields.step != nullptr) load("step", torch::from_blob(fields.step, {}, torch::kLong));
  for (const auto& [field, tensor] : fields.required) load(field, *tensor = torch::empty_like(parameter));
  for (const auto& field : fields.optional) {
    if (is_saved(field)) load(field.first, *field.second = torch::empty_like(parameter));
  }
  return expected;
}

}  // namespace

void expect_savable(const optim::Optimizer& optimizer) {
  if (dynamic_cast<const optim::LBFGS*>(&optimizer) != nullptr) {
    throw InputError("LBFGS computes the loss many times in a step, which Troupe cannot do; choose another optimizer");
  }
  if (kind_of(optimizer) == nullptr && open_archive(write_archive(optimizer), torch::kCPU).keys().empty()) {
    throw InputError("the optimizer saves nothing, so a checkpoint would lose its state; override save() and load()");
  }
}

NamedTensors save_state(const optim::Optimizer& optimizer, const Tensors& parameters) {
  const Kind* const kind = kind_of(optimizer);
  if (kind == nullptr) return {{archive_name, write_archive(optimizer)}};
  NamedTensors state;
  for (const auto& [name, parameter] : parameters) {
    const auto found = optimizer.state().find(parameter.unsafeGetTensorImpl());
    if (found == optimizer.state().end()) continue;  // It has not been used yet.
    const auto save = [&state, prefix = name + "."](const std::string& field, const torch::Tensor& tensor) {
      if (tensor.defined()) state[prefix + field] = download(prefix + field, tensor);
    };
    const Fields fields = kind->fields(*found->second);
    if (fields.step != nullptr) save("step", torch::from_blob(fields.step, {}, torch::kLong));
    for (const auto& [field, tensor] : fields.required) save(field, *tensor);
    for (const auto& [field, tensor] : fields.optional) save(field, *tensor);
  }
  return state;
}

void load_state(optim::Optimizer& optimizer, const Tensors& parameters, const NamedTensors& state) {
  const Kind* const kind = kind_of(optimizer);
  if (kind == nullptr) return load_archive(optimizer, parameters.begin()->second.device(), state);
  std::map<std::string, TensorType> expected;
  for (const auto& [name, parameter] : parameters) {
    auto kept = kind->make();
    auto types = load_fields(kind->fields(*kept), name, parameter, state);
    if (!types.empty()) optimizer.state()[parameter.unsafeGetTensorImpl()] = std::move(kept);
    expected.merge(types);
  }
  troupe::detail::expect_tensors(state, expected, "optimizer");
}

}  // namespace troupe::libtorch::detail
