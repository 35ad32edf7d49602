#include "ffi/values.h"

#include <tvm/ffi/extra/c_env_api.h>

#include <array>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <tuple>

#include "api/kernel_access.h"
#include "einforge/device.h"
#include "support/log.h"

namespace einforge::ffi {
namespace {

TVMFFIByteArray bytes_of(std::string_view text) { return {text.data(), text.size()}; }

/// The kinds are registered in python/einforge/_native.py. There is no backtrace: making one would
/// read the debug information of the whole library.
int raise(std::string_view kind, std::string_view message, TVMFFIObjectHandle context = nullptr) {
  const TVMFFIByteArray kind_bytes = bytes_of(kind);
  const TVMFFIByteArray message_bytes = bytes_of(message);
  const TVMFFIByteArray backtrace = bytes_of("");
  TVMFFIObjectHandle error = nullptr;
  if (TVMFFIErrorCreateWithCauseAndExtraContext(&kind_bytes, &message_bytes, &backtrace, nullptr,
                                                context, &error) == 0) {
    TVMFFIErrorSetRaised(error);
    TVMFFIObjectDecRef(error);
  }
  return -1;
}

/// Fields joined by NUL, with the whole text last.
std::string encode(const ProgramError& error) {
  return std::to_string(error.line()) + '\0' + std::to_string(error.column()) + '\0' +
         error.message() + '\0' + error.what();
}

TVMFFIObjectHandle global_function(std::string_view name) {
  const TVMFFIByteArray bytes = bytes_of(name);
  TVMFFIObjectHandle function = nullptr;
  check(TVMFFIFunctionGetGlobal(&bytes, &function));
  return function;
}

TVMFFIObjectHandle array_constructor() {
  static void* const kFunction = global_function("ffi.Array");
  return kFunction;
}

/// The array keeps them alive.
std::vector<TVMFFIAny> items_of(const TVMFFIAny& array) {
  static void* const kSize = global_function("ffi.ArraySize");
  static void* const kItem = global_function("ffi.ArrayGetItem");
  std::array<TVMFFIAny, 2> arguments{array, Value(int64_t{0}).release()};
  TVMFFIAny size{};
  check(TVMFFIFunctionCall(kSize, arguments.data(), 1, &size));
  std::vector<TVMFFIAny> items(size.v_int64);
  for (TVMFFIAny& item : items) {
    check(TVMFFIFunctionCall(kItem, arguments.data(), 2, &item));
    if (item.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(item.v_obj);
    ++arguments[1].v_int64;
  }
  return items;
}

/// A Tensor in the form in which DLPack hands ownership over.
struct Exported {
  Tensor tensor;
  DLManagedTensor managed{};
};

struct Held : TVMFFIObject {
  std::any thing;

  static void release(void* object, int flags) {
    auto* self = static_cast<Held*>(static_cast<TVMFFIObject*>(object));
    if ((flags & kTVMFFIObjectDeleterFlagBitMaskStrong) != 0) self->thing.reset();
    if ((flags & kTVMFFIObjectDeleterFlagBitMaskWeak) != 0) delete self;
  }
};

/// The device of the first tensor that is on a GPU with streams.
std::optional<DLDevice> streamed_device(std::span<const TVMFFIAny> arguments) {
  for (TVMFFIAny argument : arguments) {
    if (argument.type_index == kTVMFFIArray) {
      const std::vector<TVMFFIAny> items = items_of(argument);
      if (!items.empty()) argument = items[0];
    }
    if (argument.type_index != kTVMFFITensor && argument.type_index != kTVMFFIDLTensorPtr) continue;
    const DLDevice device = Arguments(&argument, 1).tensor().device;
    if (device.device_type == kDLCUDA || device.device_type == kDLROCM) return device;
  }
  return std::nullopt;
}

}  // namespace

void check(int status) {
  if (status == 0) return;
  TVMFFIObjectHandle error = nullptr;
  TVMFFIErrorMoveFromRaised(&error);
  const Value owner = error != nullptr ? Value::adopt(error) : Value();
  const TVMFFIByteArray message =
      error != nullptr ? TVMFFIErrorGetCellPtr(error)->message : bytes_of("no reason given");
  throw Error("TVM-FFI failed: " + std::string(message.data, message.size));
}

Value::Value(int64_t number) {
  any_.type_index = kTVMFFIInt;
  any_.v_int64 = number;
}

Value::Value(std::string_view text) {
  const TVMFFIByteArray bytes = bytes_of(text);
  check(TVMFFIStringFromByteArray(&bytes, &any_));
}

Value::Value(Tensor tensor) {
  auto exported = std::make_unique<Exported>(Exported{std::move(tensor)});
  exported->managed.dl_tensor = exported->tensor.view();
  exported->managed.manager_ctx = exported.get();
  exported->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Exported*>(self->manager_ctx);
  };
  TVMFFIObjectHandle object = nullptr;
  check(TVMFFITensorFromDLPack(&exported->managed, 0, 0, &object));
  std::ignore = exported.release();
  any_ = adopt(object).release();
}

Value::Value(const std::vector<Value>& items) {
  std::vector<TVMFFIAny> views;
  views.reserve(items.size());
  for (const Value& item : items) views.push_back(item.any_);
  check(TVMFFIFunctionCall(array_constructor(), views.data(), static_cast<int32_t>(views.size()),
                           &any_));
}

Value::~Value() {
  if (any_.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(any_.v_obj);
}

Value Value::of_bytes(std::string_view bytes) {
  Value value;
  const TVMFFIByteArray array = bytes_of(bytes);
  check(TVMFFIBytesFromByteArray(&array, &value.any_));
  return value;
}

Value Value::adopt(TVMFFIObjectHandle object) {
  Value value;
  value.any_.type_index = TVMFFIObjectGetTypeIndex(object);
  value.any_.v_obj = static_cast<TVMFFIObject*>(object);
  return value;
}

Value Value::hold(std::any thing) {
  auto* held = new Held{{}, std::move(thing)};
  held->combined_ref_count = (uint64_t{1} << 32) | 1;  // One weak reference, and one strong.
  held->type_index = kTVMFFIObject;
  held->deleter = Held::release;
  return adopt(static_cast<TVMFFIObject*>(held));
}

std::any& Arguments::held_any() {
  TVMFFIObject* object = take(kTVMFFIObject).v_obj;
  if (object->deleter != Held::release) throw Unconverted();
  return static_cast<Held*>(object)->thing;
}

int32_t Arguments::next_type() const {
  if (rest_.empty()) throw Unconverted();
  return rest_.front().type_index;
}

const TVMFFIAny& Arguments::take(int32_t type) {
  if (next_type() != type) throw Unconverted();
  const TVMFFIAny& value = rest_.front();
  rest_ = rest_.subspan(1);
  return value;
}

bool Arguments::at_text() const {
  return !rest_.empty() && (next_type() == kTVMFFISmallStr || next_type() == kTVMFFIStr);
}

bool Arguments::skip_none() {
  if (next_type() != kTVMFFINone) return false;
  take(kTVMFFINone);
  return true;
}

int64_t Arguments::integer() {
  return take(next_type() == kTVMFFIBool ? kTVMFFIBool : kTVMFFIInt).v_int64;
}

std::string_view Arguments::text() {
  const TVMFFIByteArray bytes = next_type() == kTVMFFISmallStr
                                    ? TVMFFISmallBytesGetContentByteArray(&take(kTVMFFISmallStr))
                                    : *TVMFFIBytesGetByteArrayPtr(take(kTVMFFIStr).v_obj);
  return {bytes.data, bytes.size};
}

std::filesystem::path Arguments::path() { return bytes(); }

std::string_view Arguments::bytes() {
  const TVMFFIByteArray bytes = next_type() == kTVMFFISmallBytes
                                    ? TVMFFISmallBytesGetContentByteArray(&take(kTVMFFISmallBytes))
                                    : *TVMFFIBytesGetByteArrayPtr(take(kTVMFFIBytes).v_obj);
  return {bytes.data, bytes.size};
}

const DLTensor& Arguments::tensor() {
  if (next_type() == kTVMFFITensor) return *TVMFFITensorGetDLTensorPtr(tensor_object());
  return *static_cast<const DLTensor*>(take(kTVMFFIDLTensorPtr).v_ptr);
}

TVMFFIObjectHandle Arguments::tensor_object() { return take(kTVMFFITensor).v_obj; }

Argument Arguments::tensor_or_number() {
  const int32_t type = next_type();
  if (type == kTVMFFIInt || type == kTVMFFIBool) return integer();
  if (type == kTVMFFIFloat) return take(kTVMFFIFloat).v_float64;
  return tensor();
}

TVMFFIObjectHandle Arguments::function() { return take(kTVMFFIFunction).v_obj; }

ops::Arg Arguments::any() {
  if (skip_none()) return {};
  if (at_text()) return std::string(text());
  if (next_type() != kTVMFFIArray)
    return std::visit([](const auto& value) { return ops::Arg(value); }, tensor_or_number());
  const std::vector<TVMFFIAny> items = items_of(rest_.front());
  if (items.empty() || items[0].type_index != kTVMFFITensor) return integers();
  take(kTVMFFIArray);
  std::vector<DLTensor> tensors;
  for (const TVMFFIAny& item : items) tensors.push_back(Arguments(&item, 1).tensor());
  return tensors;
}

std::vector<int64_t> Arguments::integers() {
  std::vector<int64_t> list;
  for (const TVMFFIAny& item : items_of(take(kTVMFFIArray)))
    list.push_back(Arguments(&item, 1).integer());
  return list;
}

int invoke(const Body& body, const TVMFFIAny* arguments, int32_t count,
           TVMFFIAny* result) noexcept {
  try {
    // TVM-FFI has asked the arguments' library, such as PyTorch, for its current stream.
    std::optional<StreamScope> scope;
    if (const auto device = streamed_device({arguments, static_cast<size_t>(count)})) {
      scope.emplace(*device, TVMFFIEnvGetStream(device->device_type, device->device_id));
    }
    Arguments reader(arguments, count);
    *result = body(reader).release();
    return 0;
  } catch (const Unconverted& error) {
    return raise("TypeError", error.what());
  } catch (const ExternFailure& error) {
    return raise("einforge.ExternFailure", error.what(), error.raised());
  } catch (const ProgramError& error) {
    return raise("einforge.ProgramError", encode(error));
  } catch (const ScheduleError& error) {
    return raise("einforge.ScheduleError", as_utf8(error.what()));
  } catch (const std::bad_alloc&) {
    return raise("einforge.Error", "out of memory");
  } catch (const std::exception& error) {
    return raise("einforge.Error", as_utf8(error.what()));
  }
}

std::vector<DLTensor> Arguments::other_tensors() {
  std::vector<DLTensor> tensors;
  tensors.reserve(remaining());
  while (remaining() > 0) tensors.push_back(tensor());
  return tensors;
}

TVMFFIAny call_back(TVMFFIObjectHandle function, std::span<TVMFFIAny> arguments,
                    bool returns_failures) {
  TVMFFIAny result{};
  if (TVMFFIFunctionCall(function, arguments.data(), static_cast<int32_t>(arguments.size()),
                         &result) != 0) {
    TVMFFIObjectHandle error = nullptr;
    TVMFFIErrorMoveFromRaised(&error);
    if (error == nullptr) throw Error("an extern failed, and gave no reason");
    throw ExternFailure(error);
  }
  if (returns_failures && result.type_index == kTVMFFIOpaquePyObject)
    throw ExternFailure(result.v_obj);
  return result;
}

Value make_function(Body body) {
  auto owned = std::make_unique<Body>(std::move(body));
  TVMFFIObjectHandle function = nullptr;
  check(TVMFFIFunctionCreate(
      owned.get(),
      [](void* self, const TVMFFIAny* arguments, int32_t count, TVMFFIAny* result) {
        return invoke(*static_cast<const Body*>(self), arguments, count, result);
      },
      [](void* self) { delete static_cast<Body*>(self); }, &function));
  std::ignore = owned.release();
  return Value::adopt(function);
}

Value array_of_integers(std::span<const int64_t> integers) {
  return Value(std::vector<Value>(integers.begin(), integers.end()));
}

Value shielded(Value results, DLDevice place) {
  if (place.device_type == kDLCPU || place.device_type == kDLCUDA) return results;
  return make_function([kept = std::make_shared<Value>(std::move(results))](Arguments&) {
    return std::move(*kept);
  });
}

Value results_of(std::vector<Tensor> results) {
  if (results.empty()) return {};
  const DLDevice place = results[0].view().device;
  if (results.size() == 1) return shielded(Value(std::move(results[0])), place);
  std::vector<Value> values;
  for (Tensor& result : results) values.emplace_back(std::move(result));
  return shielded(Value(values), place);
}

Value array_of_texts(const std::vector<std::string>& texts) {
  std::vector<Value> values;
  for (const std::string& text : texts) values.emplace_back(as_utf8(text));
  return Value(values);
}

Value with_warnings(const std::function<Value()>& action) {
  const WarningCollector collector;
  Value result = action();
  return array_of(std::move(result), array_of_texts(collector.warnings()));
}

}  // namespace einforge::ffi
