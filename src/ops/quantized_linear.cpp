#include "einforge/quantized_linear.h"

#include <string>
#include <utility>

#include "codegen/host.h"
#include "ops/call.h"
#include "ops/gguf.h"
#include "ops/operands.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// One vector of words, or one warp.
int lanes_for(const runtime::Mover* mover) {
  static const int on_cpu = codegen::detect_machine("", 1).vector_bytes / 4;
  return mover != nullptr ? 32 : on_cpu;
}

Tensor placed(Tensor on_host, const runtime::Mover* mover) {
  if (mover == nullptr) return on_host;
  Tensor copy = mover->allocate(on_host.view().dtype, on_host.shape());
  mover->copy(on_host, copy);
  return copy;
}

Arg maybe(const std::optional<Tensor>& tensor) { return tensor ? Arg(*tensor) : Arg(); }

}  // namespace

struct QuantizedLinear::State {
  gguf::Packed packed;
  std::optional<Tensor> bias;
  std::string format;
  int64_t outputs;

  [[nodiscard]] std::vector<Arg> after(const DLTensor& first) const {
    return {first, packed.words, packed.scales, maybe(packed.factors), format, outputs};
  }
};

QuantizedLinear::QuantizedLinear(const DLTensor& blocks, std::string_view format,
                                 const std::optional<DLTensor>& bias) try {
  const gguf::Format& known = gguf::format_named(format);
  check_operand("argument", "blocks", blocks);
  if (blocks.ndim != 2 || runtime::dtype_name(blocks.dtype) != "uint8" || blocks.shape[0] == 0 ||
      blocks.shape[1] == 0 || blocks.shape[1] % known.bytes != 0) {
    fail("'blocks': expected uint8[outputs, a multiple of {}] for {}, got {}", known.bytes,
         known.name, runtime::describe(blocks));
  }
  const runtime::Mover* mover = home_of({&blocks, 1}).mover;
  const bool suits = mover == nullptr && runtime::is_dense(blocks);
  gguf::Packed packed =
      gguf::pack(known, suits ? Tensor::borrow(blocks) : runtime::copy_to_host(blocks, mover),
                 lanes_for(mover));
  State state{{placed(std::move(packed.words), mover), placed(std::move(packed.scales), mover)},
              std::nullopt,
              std::string(known.name),
              blocks.shape[0]};
  if (packed.factors) state.packed.factors = placed(std::move(*packed.factors), mover);
  if (bias) {
    check_operand("argument", "bias", *bias);
    if (bias->ndim != 1 || bias->shape[0] != blocks.shape[0])
      fail("'bias': expected the shape [{}], got {}", blocks.shape[0], runtime::describe(*bias));
    state.bias = placed(runtime::copy_to_host(*bias, home_of({&*bias, 1}).mover), mover);
  }
  state_ = std::make_shared<const State>(std::move(state));
} catch (const Error& problem) {
  fail("QuantizedLinear: {}", problem.what());
}

int64_t QuantizedLinear::in_features() const {
  return state_->packed.words.shape()[1] * gguf::kBlock;
}

int64_t QuantizedLinear::out_features() const { return state_->outputs; }

Layout QuantizedLinear::layout() const {
  const DLTensor& words = state_->packed.words;
  const std::vector<int64_t> strides = runtime::strides_of(words);
  const auto mode = [&](int d) { return Layout::Mode{words.shape[d], strides[d]}; };
  return Layout({{.parts = {mode(3), mode(0)}}, mode(1), mode(2)});
}

Results QuantizedLinear::operator()(const DLTensor& input, const Arg& activation,
                                    const Arg& residual, std::span<const DLTensor> outputs) const {
  static const Schema& schema = find_schema("QuantizedLinear");
  std::vector<Arg> arguments = state_->after(input);
  arguments.insert(arguments.end(), {maybe(state_->bias), activation, residual});
  return call(schema, std::move(arguments), outputs, state_);
}

Results QuantizedLinear::embedding(const DLTensor& ids, std::span<const DLTensor> outputs) const {
  static const Schema& schema = find_schema("QuantizedLinear_embedding");
  return call(schema, state_->after(ids), outputs, state_);
}

}  // namespace einforge::ops
