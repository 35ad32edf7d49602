// The functions that python/einforge/comm.py calls. Each collective takes its parameters, and then
// all its outputs or none. Without them it returns the results.

#include "einforge/comm.h"

#include <utility>

#include "comm/refuse.h"
#include "ffi/values.h"

namespace einforge::ffi {
namespace {

Value unless_given(const comm::Outputs& out, Tensor result) {
  return out.empty() ? Value(std::move(result)) : Value();
}

Value comm_rank(Arguments& /*arguments*/) { return Value(int64_t{comm::rank()}); }

Value comm_size(Arguments& /*arguments*/) { return Value(int64_t{comm::size()}); }

Value comm_refuse(Arguments& arguments) { comm::refuse(arguments.text()); }

template <auto collective>
Value reduction(Arguments& arguments) {
  const DLTensor& x = arguments.tensor();
  const std::string_view op = arguments.text();
  const comm::Outputs out = arguments.other_tensors();
  return unless_given(out, collective(x, op, out));
}

Value comm_allreduce(Arguments& arguments) { return reduction<comm::allreduce>(arguments); }

Value comm_reduce_scatter(Arguments& arguments) {
  return reduction<comm::reduce_scatter>(arguments);
}

Value comm_allgather(Arguments& arguments) {
  const DLTensor& x = arguments.tensor();
  const comm::Outputs out = arguments.other_tensors();
  return unless_given(out, comm::allgather(x, out));
}

Value comm_broadcast(Arguments& arguments) {
  const DLTensor& x = arguments.tensor();
  const int64_t root = arguments.integer();
  const comm::Outputs out = arguments.other_tensors();
  return unless_given(out, comm::broadcast(x, root, out));
}

Value comm_allreduce_rms_norm(Arguments& arguments) {
  const DLTensor& x = arguments.tensor();
  const DLTensor& residual = arguments.tensor();
  const DLTensor& weight = arguments.tensor();
  const Argument eps = arguments.tensor_or_number();
  if (std::holds_alternative<DLTensor>(eps)) throw Unconverted();
  const auto* whole = std::get_if<int64_t>(&eps);
  const comm::Outputs out = arguments.other_tensors();
  std::vector<Tensor> results = comm::allreduce_rms_norm(
      x, residual, weight, whole != nullptr ? static_cast<double>(*whole) : std::get<double>(eps),
      out);
  return out.empty() ? results_of(std::move(results)) : Value();
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(comm_allgather)
EINFORGE_FFI_EXPORT(comm_allreduce)
EINFORGE_FFI_EXPORT(comm_allreduce_rms_norm)
EINFORGE_FFI_EXPORT(comm_broadcast)
EINFORGE_FFI_EXPORT(comm_rank)
EINFORGE_FFI_EXPORT(comm_reduce_scatter)
EINFORGE_FFI_EXPORT(comm_refuse)
EINFORGE_FFI_EXPORT(comm_size)
