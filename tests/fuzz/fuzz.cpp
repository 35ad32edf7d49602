// libFuzzer's entry points: `fuzz --PARSER CORPUS...`. It leaves flags with two hyphens to us.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "../cpp/cli/parsers.h"

namespace {

const einforge::fuzz::Parser* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const auto& parser : einforge::fuzz::parsers()) {
    if (*count > 1 && (*words)[1] == "--" + std::string(parser.name)) chosen = &parser;
  }
  if (chosen != nullptr) return 0;
  std::fputs("The first argument names a folder of tests/fuzz/seeds, as in --einsum.\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static_cast<void>(chosen->accepts({reinterpret_cast<const char*>(bytes), size}));
  return 0;
}
