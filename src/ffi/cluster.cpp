// The function that python/einforge/cluster calls.

#include <memory>
#include <string>

#include "ffi/values.h"
#include "tune/cluster.h"

namespace einforge::ffi {
namespace {

/// (function or None). It takes an order's text, and gives a report's, or the failure that it
/// caught.
Value set_cluster(Arguments& arguments) {
  if (arguments.skip_none()) {
    tune::set_cluster(nullptr);
    return {};
  }
  TVMFFIObjectHandle function = arguments.function();
  TVMFFIObjectIncRef(function);
  const std::shared_ptr<void> owner(function, TVMFFIObjectDecRef);
  tune::set_cluster([owner](const std::string& order) {
    TVMFFIAny text{};
    text.type_index = kTVMFFIRawStr;
    text.v_c_str = order.c_str();
    const TVMFFIAny result = call_back(owner.get(), {&text, 1}, true);
    const Value kept =
        result.type_index >= kTVMFFIStaticObjectBegin ? Value::adopt(result.v_obj) : Value();
    return std::string(Arguments(&result, 1).text());
  });
  return {};
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(set_cluster)
