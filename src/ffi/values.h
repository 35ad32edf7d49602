#pragma once

// Values that cross TVM-FFI. Only its C ABI is used: that is the part which stays stable.

#include <tvm/ffi/c_api.h>

#include <any>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einforge/ops.h"
#include "einforge/tensor.h"

namespace einforge::ffi {

/// An argument came as something other than the function takes, and nothing has run. Python
/// converts its arrays the slow way and tries again.
class Unconverted : public std::runtime_error {
 public:
  Unconverted() : std::runtime_error("an argument is of another type than expected") {}
};

/// What an extern raised, on its way to the Python code that called the kernel.
class ExternFailure : public std::runtime_error {
 public:
  /// Takes over the object's reference.
  explicit ExternFailure(TVMFFIObjectHandle raised)
      : std::runtime_error("an extern failed"), raised_(raised, TVMFFIObjectDecRef) {}

  [[nodiscard]] TVMFFIObjectHandle raised() const { return raised_.get(); }

 private:
  std::shared_ptr<void> raised_;
};

/// Owns one value.
class Value {
 public:
  /// None.
  Value() = default;
  explicit Value(int64_t number);
  explicit Value(std::string_view text);
  explicit Value(Tensor tensor);
  explicit Value(const std::vector<Value>& items);
  Value(Value&& other) noexcept : any_(other.release()) {}
  ~Value();

  static Value of_bytes(std::string_view bytes);

  /// Takes over an object's reference.
  static Value adopt(TVMFFIObjectHandle object);

  /// An object that Python can only keep and hand back, to Arguments::held().
  static Value hold(std::any thing);

  TVMFFIAny release() { return std::exchange(any_, TVMFFIAny{}); }

 private:
  TVMFFIAny any_{};
};

/// Takes the arguments of a call one by one. Each method throws Unconverted for another type.
class Arguments {
 public:
  Arguments(const TVMFFIAny* values, int32_t count) : rest_(values, count) {}

  [[nodiscard]] size_t remaining() const { return rest_.size(); }
  [[nodiscard]] bool at_text() const;
  /// Passes over the next argument if it is None.
  bool skip_none();

  int64_t integer();
  std::string_view text();
  std::string_view bytes();
  /// From bytes, since a file's name need not be UTF-8.
  std::filesystem::path path();
  const DLTensor& tensor();
  /// A tensor that is a counted object, which may be kept beyond the call.
  TVMFFIObjectHandle tensor_object();
  /// All that remain.
  std::vector<DLTensor> other_tensors();
  Argument tensor_or_number();
  TVMFFIObjectHandle function();
  /// Whatever comes next: an array is of integers, or of tensors.
  ops::Arg any();
  std::vector<int64_t> integers();
  template <class Thing>
  Thing& held() {
    auto* thing = std::any_cast<Thing>(&held_any());
    if (thing == nullptr) throw Unconverted();
    return *thing;
  }

 private:
  std::any& held_any();
  [[nodiscard]] int32_t next_type() const;
  const TVMFFIAny& take(int32_t type);

  std::span<const TVMFFIAny> rest_;
};

/// Throws if a call into TVM-FFI returned failure.
void check(int status);

/// Calls the caller's function, and gives its result to own. One that `returns_failures` returns
/// what it caught, as its only kind of Python object: TVM-FFI would keep just a class name and a
/// message.
TVMFFIAny call_back(TVMFFIObjectHandle function, std::span<TVMFFIAny> arguments,
                    bool returns_failures);

using Body = std::function<Value(Arguments&)>;

/// Runs `body` as a TVM-FFI function runs, with exceptions turned into its errors.
int invoke(const Body& body, const TVMFFIAny* arguments, int32_t count, TVMFFIAny* result) noexcept;

/// A function that the caller can keep.
Value make_function(Body body);

template <class... Items>
Value array_of(Items&&... items) {
  std::vector<Value> values;
  (values.emplace_back(std::forward<Items>(items)), ...);
  return Value(values);
}

Value array_of_integers(std::span<const int64_t> integers);
/// TVM-FFI turns results into PyTorch's tensors if any argument was one, and crashes on a device
/// that PyTorch lacks. So those come as a function that gives them, once.
Value shielded(Value results, DLDevice place);
/// None, the one tensor, or an array of several; shielded.
Value results_of(std::vector<Tensor> results);
Value array_of_texts(const std::vector<std::string>& texts);

/// (what `action` gives, its warnings), for python/einforge/_native.py's invoke().
Value with_warnings(const std::function<Value()>& action);

}  // namespace einforge::ffi

/// Makes einforge::ffi::name a function of the module.
#define EINFORGE_FFI_EXPORT(name)                                                                \
  extern "C" EINFORGE_API int __tvm_ffi_##name(void*, const TVMFFIAny* arguments, int32_t count, \
                                               TVMFFIAny* result) {                              \
    return einforge::ffi::invoke(einforge::ffi::name, arguments, count, result);                 \
  }
