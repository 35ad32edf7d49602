// An operator that is called on real tensors.

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "ops/call.h"
#include "ops/kernels.h"
#include "ops/operands.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace einforge::ops {
namespace {

using Shape = std::vector<int64_t>;

/// The dimensions of "*", which the kernel sees as one.
class Rows {
 public:
  explicit Rows(Arguments& arguments) : arguments_(arguments) {
    const Passed* first = nullptr;
    for (Passed& passed : arguments.tensors()) {
      const Parameter& own = arguments.schema().parameters[passed.parameter];
      if (own.dims.empty() || !own.dims[0].is_group || own.dims[0].name != kRows ||
          (own.kind == Kind::Number && passed.tensor.ndim == 0)) {
        continue;
      }
      const int64_t count = std::ranges::count(passed.labels, kRows, &Label::name);
      const Shape shape(passed.tensor.shape, passed.tensor.shape + count);
      if (first != nullptr && shape != shape_) {
        fail("'{}': expected the leading dimensions [{}], as '{}' has, got [{}]", own.name,
             fmt::join(shape_, ", "), arguments.name_of(*first), fmt::join(shape, ", "));
      }
      if (first == nullptr) first = &passed;
      shape_ = shape;
      join(passed, own.dims[0]);
    }
    is_reshaped_ = first != nullptr && shape_.size() != 1;
  }

  [[nodiscard]] bool is_reshaped() const { return is_reshaped_; }

  /// None if its strides do not allow that.
  std::optional<DLTensor> joined(const DLTensor& tensor) {
    const auto count = std::ssize(shape_);
    Shape shape(tensor.shape + count, tensor.shape + tensor.ndim);
    shape.insert(shape.begin(),
                 std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies{}));
    if (runtime::is_dense(tensor)) return arguments_.view(tensor, std::move(shape), {});
    Shape strides = runtime::strides_of(tensor);
    int64_t stride = 0;
    int64_t inside = 1;
    for (int64_t d = count; d-- > 0; inside *= shape_[d]) {
      if (inside == 1) stride = strides[d];
      if (shape_[d] != 1 && strides[d] != stride * inside) return std::nullopt;
    }
    strides.erase(strides.begin(), strides.begin() + count);
    strides.insert(strides.begin(), stride);
    return arguments_.view(tensor, std::move(shape), std::move(strides));
  }

  [[nodiscard]] Tensor split(Tensor result) const {
    Shape shape = shape_;
    shape.insert(shape.end(), result.shape().begin() + 1, result.shape().end());
    DLTensor view = result;
    view.ndim = static_cast<int>(shape.size());
    view.shape = shape.data();
    view.strides = nullptr;
    return Tensor::borrow(view, std::make_shared<Tensor>(std::move(result)));
  }

  void check_output(const DLTensor& output) const {
    if (output.ndim >= std::ssize(shape_) && std::equal(shape_.begin(), shape_.end(), output.shape))
      return;
    fail("expected an output with the leading dimensions [{}], got {}", fmt::join(shape_, ", "),
         runtime::describe(output));
  }

 private:
  void join(Passed& passed, const Word& word) {
    if (shape_.size() == 1) return;
    std::optional<DLTensor> view = joined(passed.tensor);
    if (!view) {
      const runtime::Mover* mover = home_of({&passed.tensor, 1}).mover;
      const DLTensor copy = arguments_.keep(runtime::allocate_like(passed.tensor, mover));
      runtime::copy_tensor(passed.tensor, copy, mover);
      view = joined(copy);
    }
    passed.tensor = view.value();
    std::erase_if(passed.labels, [](const Label& label) { return label.name == kRows; });
    passed.labels.insert(passed.labels.begin(), {kRows, 0, true, word.sample});
  }

  Arguments& arguments_;
  Shape shape_;
  bool is_reshaped_ = false;
};

/// Fixes the dimensions that are broadcast, and refuses varying ones that differ.
void match_sizes(Arguments& arguments) {
  struct Place {
    Passed* passed;
    int d;

    [[nodiscard]] Label& label() const { return passed->labels[d]; }
    [[nodiscard]] int64_t size() const { return passed->tensor.shape[d]; }
  };
  std::vector<Place> places;
  places.reserve(4 * arguments.tensors().size());
  for (Passed& passed : arguments.tensors()) {
    for (int d = 0; d < passed.tensor.ndim; ++d) {
      if (passed.labels[d].varies) places.push_back({&passed, d});
    }
  }
  for (const Place& one : places) {
    for (const Place& other : std::span(places.data(), &one)) {
      if (one.size() == other.size() || !one.label().is(other.label())) continue;
      if (arguments.schema().broadcasts && one.label().number >= 0 &&
          (one.size() == 1 || other.size() == 1)) {
        (one.size() == 1 ? one : other).label().varies = false;
        continue;
      }
      fail("'{}' has {} for {}, in dimension {}, but '{}' has {}", arguments.name_of(*one.passed),
           one.size(), one.label().name, one.d, arguments.name_of(*other.passed), other.size());
    }
  }
}

/// All that the program depends on.
std::string key_of(const Arguments& arguments) {
  std::string key;
  key.reserve(256);
  const auto add = [&](const auto& plain) {
    key.append(reinterpret_cast<const char*>(&plain), sizeof plain);
  };
  const Schema& schema = arguments.schema();
  key += schema.name;
  for (const Passed& passed : arguments.tensors()) {
    const DLTensor& tensor = passed.tensor;
    add(std::array{static_cast<char>(passed.parameter), static_cast<char>(tensor.ndim),
                   static_cast<char>(passed.fp8.size())});
    add(tensor.dtype);
    for (int d = 0; d < tensor.ndim; ++d) add(passed.labels[d].varies ? -1 : tensor.shape[d]);
  }
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    if (schema.parameters[i].kind < Kind::Integer) continue;
    add(static_cast<char>(arguments.values()[i].index()));
    std::visit(
        Overloaded{[&](int64_t number) { add(number); }, [&](double number) { add(number); },
                   [&](const std::string& text) { add(text.size()), key += text; },
                   [&](const Shape& list) { add(list.size()), std::ranges::for_each(list, add); },
                   [](const auto&) {}},
        arguments.values()[i]);
  }
  return key;
}

frontend::EinsumProgram program_for(const Arguments& arguments, const std::string& home,
                                    const SizeClass* size_class) {
  std::vector<Given> given;
  std::vector<Label> seen;
  for (const Passed& passed : arguments.tensors()) {
    given.push_back(arguments.declare(passed));
    for (int d = 0; d < passed.tensor.ndim; ++d) {
      const Label& label = passed.labels[d];
      if (!label.varies) continue;
      seen.push_back(label);
      // Its first mention has the sample.
      const Label& first = *std::ranges::find_if(seen, [&](const Label& l) { return l.is(label); });
      frontend::Dim dim{first.sample, fmt::format("{}_size", label.name)};
      if (label.number > 0) dim.name += std::to_string(label.number);
      if (size_class != nullptr && label.name == arguments.schema().classed_by)
        dim = {size_class->sample, size_class->most == 1 ? "" : dim.name};
      given.back().declared.shape[d] = std::move(dim);
    }
  }
  return Definition(arguments.schema(), arguments.values(), std::move(given), site_of(home))
      .program();
}

/// The value of the size that chooses the class, if any tensor has it.
std::optional<int64_t> classed_size(const Arguments& arguments) {
  const std::string_view name = arguments.schema().classed_by;
  for (const Passed& passed : arguments.tensors()) {
    const auto found = std::ranges::find(passed.labels, name, &Label::name);
    if (!name.empty() && found != passed.labels.end())
      return passed.tensor.shape[found - passed.labels.begin()];
  }
  return std::nullopt;
}

}  // namespace

Results run_now(Arguments& arguments, std::span<const DLTensor> outputs) {
  Rows rows(arguments);
  match_sizes(arguments);
  std::vector<DLTensor> tensors;
  tensors.reserve(arguments.tensors().size());
  for (const Passed& passed : arguments.tensors()) tensors.push_back(passed.tensor);

  const std::vector<SizeClass>& classes = arguments.schema().classes;
  const std::optional<int64_t> size = classed_size(arguments);
  const driver::Home home = home_of(tensors);
  const auto kernels = kernels_for(key_of(arguments), home.backend, [&] {
    std::vector<frontend::EinsumProgram> programs;
    for (size_t i = 0; i < (size ? classes.size() : 1); ++i)
      programs.push_back(program_for(arguments, home.backend, size ? &classes[i] : nullptr));
    return programs;
  });
  size_t chosen = 0;
  while (chosen + 1 < kernels->size() && (size == 0 || size > classes[chosen].most)) ++chosen;
  const runtime::Kernel& kernel = (*kernels)[chosen]->kernel;

  const std::vector<Argument> inputs(tensors.begin(), tensors.end());
  const bool has_results = !kernel.signature().outputs[0].updated_input;
  std::vector<DLTensor> targets;
  for (DLTensor output : outputs) {
    if (!has_results) fail("it updates its arguments, and has no outputs to write to");
    if (!fp8_name(output.dtype).empty()) output.dtype = {kDLUInt, 8, 1};
    check_operand("argument", "out", output);
    if (rows.is_reshaped()) rows.check_output(output);
    const std::optional<DLTensor> view = rows.is_reshaped() ? rows.joined(output) : output;
    if (!view && runtime::may_overlap_itself(output))
      fail("expected an output of distinct elements, got one that overlaps itself");
    targets.push_back(
        view ? *view
             : rows.joined(arguments.keep(runtime::allocate_like(output, home.mover))).value());
  }
  if (!outputs.empty()) {
    kernel.call_into(inputs, targets, {});
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (targets[i].data == outputs[i].data) continue;
      const Shape shape(outputs[i].shape, outputs[i].shape + outputs[i].ndim);
      runtime::copy_tensor(arguments.view(targets[i], shape, {}), outputs[i], home.mover);
    }
    return {};
  }
  Results results{kernel.call(inputs, {})};
  if (!has_results) return {};
  for (size_t i = 0; rows.is_reshaped() && i < results.size(); ++i)
    results[i] = rows.split(std::move(results[i]));
  return results;
}

}  // namespace einforge::ops
