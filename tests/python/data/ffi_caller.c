// Calls a shared library's entry point with bare DLTensors, as if libgomp were not installed.
#include <stdio.h>
#include <tvm/ffi/c_api.h>

int __tvm_ffi_main(void* handle, const TVMFFIAny* arguments, int32_t count, TVMFFIAny* result);

void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* message) {
  printf("%s: %s\n", kind, message);
}

void* dlopen(const char* name, int flags) {
  printf("no %s\n", name);
  return NULL;
}

enum { kCount = 1 << 20 };
static float memory[(2 * kCount) + 1];

int main(void) {
  int64_t length = kCount;
  DLTensor x = {memory, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, sizeof(float)};
  DLTensor y = x;
  y.byte_offset += kCount * sizeof(float);
  const TVMFFIAny arguments[] = {{.type_index = kTVMFFIDLTensorPtr, .v_ptr = &x},
                                 {.type_index = kTVMFFIDLTensorPtr, .v_ptr = &y}};
  TVMFFIAny result = {0};
  memory[1] = 3;
  memory[kCount] = 4;
  if (__tvm_ffi_main(NULL, arguments, 2, &result) != 0) return 0;
  printf("%g %g\n", memory[kCount + 1], memory[2 * kCount]);
  x.device.device_type = kDLCUDA;
  return __tvm_ffi_main(NULL, arguments, 2, &result) == -1 ? 0 : 1;
}
