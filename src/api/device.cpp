#include "einforge/device.h"

#include "api/lending.h"
#include "driver/device_code.h"
#include "runtime/binding.h"
#include "runtime/device_tensor.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/settings.h"

namespace einforge {
namespace {

const runtime::Mover* checked_mover(const DLTensor& tensor) {
  const runtime::Mover* mover = driver::home_of(tensor, "the tensor").mover;
  runtime::check_tensor("argument", "tensor", tensor, mover);
  return mover;
}

}  // namespace

Tensor to_device(const DLTensor& tensor, std::string_view backend) {
  settings::validate();
  const driver::Backend& named = driver::find_backend(backend);
  if (!named.vendor) fail("to_device: expected the backend of a device, got '{}'", named.name);
  const runtime::Mover& mover = driver::mover_of(named);
  const runtime::Mover* source = checked_mover(tensor);
  Tensor copy = mover.allocate(tensor.dtype, runtime::shape_of(tensor));
  if (source == nullptr || source == &mover) {
    mover.copy(tensor, copy);
  } else {
    mover.copy(runtime::copy_to_host(tensor, source), copy);
  }
  return copy;
}

Tensor to_host(const DLTensor& tensor) {
  return runtime::copy_to_host(tensor, checked_mover(tensor));
}

std::string backend_of(const DLTensor& tensor) {
  return driver::home_of(tensor, "the tensor").backend;
}

void lend_to_stream(const DLTensor& tensor, void* stream) {
  if (const runtime::Mover* mover = checked_mover(tensor))
    mover->context().pool().note_use(tensor.data, stream);
}

void synchronize(std::string_view backend) {
  const driver::Backend& named = driver::find_backend(backend);
  if (named.vendor) runtime::synchronize(*driver::device_of(named));
}

}  // namespace einforge
