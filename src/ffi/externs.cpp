// The functions that python/einforge/_externs.py calls.

#include <bit>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "externs/c_function.h"
#include "ffi/values.h"
#include "support/overloaded.h"

namespace einforge::ffi {
namespace {

/// A counted tensor, since a function that takes one does not take a bare DLTensor.
TVMFFIObjectHandle borrow(const DLTensor& tensor) {
  auto managed = std::make_unique<DLManagedTensor>(
      DLManagedTensor{tensor, nullptr, [](DLManagedTensor* self) { delete self; }});
  TVMFFIObjectHandle object = nullptr;
  check(TVMFFITensorFromDLPack(managed.get(), 0, 0, &object));
  std::ignore = managed.release();
  return object;
}

/// What it needs kept alive goes to `owners`.
TVMFFIAny to_any(const ExternValue& value, std::vector<Value>& owners) {
  TVMFFIAny any{};
  std::visit(Overloaded{[](std::monostate) {},
                        [&](int64_t integer) {
                          any.type_index = kTVMFFIInt;
                          any.v_int64 = integer;
                        },
                        [&](double real) {
                          any.type_index = kTVMFFIFloat;
                          any.v_float64 = real;
                        },
                        [&](void* pointer) {
                          any.type_index = kTVMFFIOpaquePtr;
                          any.v_ptr = pointer;
                        },
                        [&](const char* text) {
                          any.type_index = kTVMFFIRawStr;
                          any.v_c_str = text;
                        },
                        [&](const DLTensor* tensor) {
                          any.type_index = kTVMFFITensor;
                          any.v_ptr = borrow(*tensor);
                          owners.push_back(Value::adopt(any.v_ptr));
                        }},
             value);
  return any;
}

/// Takes over `result`.
ExternValue from_any(const TVMFFIAny& result) {
  switch (result.type_index) {
    case kTVMFFIBool:
    case kTVMFFIInt: return result.v_int64;
    case kTVMFFIFloat: return result.v_float64;
    case kTVMFFIOpaquePtr: return result.v_ptr;
    default:
      if (result.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(result.v_obj);
      return {};
  }
}

/// Takes over a reference to `function`.
std::shared_ptr<const externs::Callee> ffi_function(TVMFFIObjectHandle function,
                                                    bool returns_failures) {
  const std::shared_ptr<void> owner(function, TVMFFIObjectDecRef);
  const auto call = [owner, returns_failures](std::span<const ExternValue> arguments) {
    std::vector<Value> owners;
    std::vector<TVMFFIAny> values;
    values.reserve(arguments.size());
    for (const ExternValue& argument : arguments) values.push_back(to_any(argument, owners));
    return from_any(call_back(owner.get(), values, returns_failures));
  };
  return externs::make_callee(call, true);
}

/// (name, function, whether it returns its failures)
Value register_function(Arguments& arguments) {
  std::string name(arguments.text());
  TVMFFIObjectHandle function = arguments.function();
  const bool returns_failures = arguments.integer() != 0;
  TVMFFIObjectIncRef(function);
  externs::add(std::move(name), ffi_function(function, returns_failures));
  return {};
}

/// From the letter that NumPy has for its kind, and its bytes.
ir::Type c_type(Arguments& arguments) {
  const std::string_view kind = arguments.text();
  const auto bits = static_cast<uint16_t>(8 * arguments.integer());
  if (kind == "f") return {ir::TypeCode::Float, bits};
  if (kind == "i") return {ir::TypeCode::Int, bits};
  if (kind == "u") return {ir::TypeCode::UInt, bits};
  return kind == "b" ? ir::kBool : ir::kHandle;
}

/// (name, address, whether it returns nothing, result or None, [parameter] or None)
Value register_symbol(Arguments& arguments) {
  const std::string name(arguments.text());
  void* symbol = std::bit_cast<void*>(arguments.integer());
  externs::Prototype prototype;
  prototype.returns_nothing = arguments.integer() != 0;
  if (!arguments.skip_none()) prototype.result = c_type(arguments);
  if (!arguments.skip_none()) {
    prototype.parameters.emplace();
    for (int64_t left = arguments.integer(); left > 0; --left) {
      prototype.parameters->push_back(c_type(arguments));
    }
  }
  externs::add(name, externs::c_function(name, symbol, std::move(prototype)));
  return {};
}

/// From now on, kernels also find the functions that are registered with TVM-FFI.
Value find_global_functions(Arguments& /*arguments*/) {
  externs::add_finder([](const std::string& name) -> std::shared_ptr<const externs::Callee> {
    // Its own include one that loads any library, which a program's text must not reach.
    if (name.starts_with("ffi.")) return nullptr;
    const TVMFFIByteArray bytes{name.data(), name.size()};
    TVMFFIObjectHandle function = nullptr;
    check(TVMFFIFunctionGetGlobal(&bytes, &function));
    return function == nullptr ? nullptr : ffi_function(function, false);
  });
  return {};
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(find_global_functions)
EINFORGE_FFI_EXPORT(register_function)
EINFORGE_FFI_EXPORT(register_symbol)
