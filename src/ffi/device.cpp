// The functions that python/einforge/_device.py calls.

#include "einforge/device.h"

#include <bit>

#include "api/lending.h"
#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// (tensor, backend) -> tensor
Value to_device(Arguments& arguments) {
  const DLTensor& tensor = arguments.tensor();
  return Value(einforge::to_device(tensor, arguments.text()));
}

Value to_host(Arguments& arguments) { return Value(einforge::to_host(arguments.tensor())); }

Value backend_of(Arguments& arguments) { return Value(einforge::backend_of(arguments.tensor())); }

/// (tensor, stream)
Value lend(Arguments& arguments) {
  const DLTensor& tensor = arguments.tensor();
  lend_to_stream(tensor, std::bit_cast<void*>(arguments.integer()));
  return {};
}

/// (backend)
Value synchronize(Arguments& arguments) {
  einforge::synchronize(arguments.text());
  return {};
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(backend_of)
EINFORGE_FFI_EXPORT(lend)
EINFORGE_FFI_EXPORT(synchronize)
EINFORGE_FFI_EXPORT(to_device)
EINFORGE_FFI_EXPORT(to_host)
