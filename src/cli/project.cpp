#include "cli/project.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "cli/subject.h"
#include "codegen/source/text.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMark = "Written by `einforge compile`";

constexpr const char* kMakefile = R"(# {}. `make` builds main.exe and runs it.

CXXFLAGS ?= -O2 -march=native{}

.PHONY: run clean

run: main.exe
	./main.exe

main.exe: main.cpp kernels.cpp
	$(CXX) -std=gnu++17 $(CXXFLAGS) -pthread main.cpp kernels.cpp -o $@ $(LDFLAGS)

clean:
	rm -f main.exe
)";

/// What main.cpp has whatever the kernels are.
constexpr std::string_view kRuntime = R"(#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

// Elements that C++17 has no type for.
struct Half { uint16_t bits; };
struct BFloat { uint16_t bits; };
template <int kBytes> struct Opaque { unsigned char bytes[kBytes]; };

template <class Number>
std::string text_of(Number value) {
  if constexpr (std::is_integral_v<Number>) return std::to_string(value);
  char text[32];
  std::snprintf(text, sizeof text, "%.9g", static_cast<double>(value));
  return text;
}

inline std::string text_of(Half value) {
  const int exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
  double size = std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return text_of(value.bits >> 15 ? -size : size);
}

inline std::string text_of(BFloat value) {
  const uint32_t bits = uint32_t{value.bits} << 16;
  float number;
  std::memcpy(&number, &bits, sizeof number);
  return text_of(number);
}

template <int kBytes>
std::string text_of(Opaque<kBytes> value) {
  std::string text;
  for (const unsigned char byte : value.bytes) {
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text;
}

// Dense, row-major, and aligned to 64 bytes.
template <class Element>
struct Tensor {
  Tensor(const char* label, size_t count, Element value = {})
      : label(label), count(count),
        data(static_cast<Element*>(std::aligned_alloc(64, (count * sizeof(Element) / 64 + 1) * 64))) {
    if (data == nullptr) {
      std::fprintf(stderr, "no memory for %s\n", label);
      std::exit(1);
    }
    std::fill_n(data, count, value);
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() { std::free(data); }

  // The first, the second and the last element.
  void print() const {
    std::string text = count > 0 ? text_of(data[0]) : "";
    if (count > 1) text += ", " + text_of(data[1]);
    if (count > 2) text += (count > 3 ? ", ..., " : ", ") + text_of(data[count - 1]);
    std::printf("%s = [%s]\n", label, text.c_str());
  }

  const char* label;
  size_t count;
  Element* data;
};

// Kernels that check indices at run time define this.
extern "C" __attribute__((weak)) const char* einforge_failure();

// Calls a kernel once for each rank, and waits for all of them.
inline void launch(void (*kernel)(int, void**), int64_t ranks, int64_t threads, std::vector<void*> args) {
  threads = std::clamp<int64_t>(threads, 1, ranks);
  const auto work = [&](int64_t thread) {
    for (int64_t rank = ranks * thread / threads; rank < ranks * (thread + 1) / threads; ++rank) {
      kernel(static_cast<int>(rank), args.data());
    }
  };
  std::vector<std::thread> others;
  for (int64_t thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
  work(0);
  for (std::thread& other : others) other.join();
  if (const char* message = einforge_failure ? einforge_failure() : nullptr) {
    std::fprintf(stderr, "%s\n", message);
    std::exit(1);
  }
}
)";

std::string element_type(ir::Type type) {
  if (type.code == ir::TypeCode::Opaque) return fmt::format("Opaque<{}>", type.bytes());
  if (type.is_integer()) return ir::to_string(type) + "_t";
  if (type.is_half()) return type == ir::kFloat16 ? "Half" : "BFloat";
  return type == ir::kFloat32 ? "float" : "double";
}

std::string main_source(const KernelFile& file, std::optional<int> threads) {
  // A tensor's own name might be a keyword, or no identifier at all.
  const auto variable = [&](const TensorType& tensor) {
    const auto found = std::ranges::find(file.tensors, tensor.name, &TensorType::name);
    return fmt::format("tensor{}", found - file.tensors.begin());
  };
  std::string text =
      fmt::format("// {}: runs kernels.cpp once, on inputs of ones.\n\n{}\n", kMark, kRuntime);
  for (const LocalKernel& kernel : file.kernels) {
    text += fmt::format("extern \"C\" void {}(int rank, void** args);\n", kernel.name);
  }
  text += fmt::format("\nint main() {{\n  [[maybe_unused]] const int64_t threads = {};\n",
                      threads ? fmt::to_string(*threads) : "std::thread::hardware_concurrency()");
  for (const TensorType& tensor : file.tensors) {
    const bool is_input =
        std::ranges::count(file.globals.inputs, tensor.name, &TensorType::name) > 0;
    const bool has_ones = is_input && (tensor.type == ir::kFloat32 || tensor.type == ir::kInt32);
    text += fmt::format("  Tensor<{}> {}({}, {}{});\n", element_type(tensor.type), variable(tensor),
                        codegen::source::string_literal(to_string(tensor)), tensor.count(),
                        has_ones ? ", 1" : "");
  }
  text += '\n';
  for (const LocalKernel& kernel : file.kernels) {
    std::vector<std::string> addresses;
    for (const TensorType& tensor : kernel.interface.arguments()) {
      addresses.push_back(variable(tensor) + ".data");
    }
    text += fmt::format("  launch({}, {}, threads, {{{}}});\n", kernel.name, kernel.ranks,
                        fmt::join(addresses, ", "));
  }
  text += '\n';
  for (const TensorType& output : file.globals.outputs) {
    text += fmt::format("  {}.print();\n", variable(output));
  }
  return text + "}\n";
}

struct Part {
  fs::path path;
  std::string text;
};

bool is_marked(const fs::path& path, std::string_view mark) {
  if (std::error_code ignored; !fs::exists(path, ignored)) return false;
  std::string start(4096, '\0');
  start.resize(InputFile(path).read(start));
  return decode_text(start).find(mark) != std::string::npos;
}

void refuse_to_replace_others(const fs::path& folder, const KernelFile& file) {
  const auto require = [](const fs::path& path, bool is_ours) {
    if (std::error_code ignored; is_ours || !fs::exists(path, ignored)) return;
    fail("'{}' is not from `einforge compile`, and would be lost; choose another folder",
         path.string());
  };
  bool is_project = false;
  for (const char* name : {"main.cpp", "Makefile"}) {
    const bool is_ours = is_marked(folder / name, kMark);
    require(folder / name, is_ours);
    is_project |= is_ours;
  }
  // By itself, a project's copy looks like any kernel that the user saved under that name.
  const fs::path kernels = folder / "kernels.cpp";
  std::error_code ignored;
  require(kernels, fs::equivalent(kernels, file.name, ignored) ||
                       (is_project && is_marked(kernels, "// GLOBALS:")));
}

}  // namespace

void write_project(const KernelFile& file, const fs::path& folder, std::optional<int> threads,
                   bool debug) {
  const std::array parts{
      Part{folder / "kernels.cpp", file.text},
      Part{folder / "main.cpp", main_source(file, threads)},
      Part{folder / "Makefile", fmt::format(kMakefile, kMark, debug ? " -g" : "")}};
  refuse_to_replace_others(folder, file);
  check_builds(file);

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
  std::list<AtomicFile> files;
  for (const Part& part : parts) {
    files.emplace_back(part.path).write(part.text);
    files.back().sync();
  }
  for (AtomicFile& written : files) written.commit();
}

}  // namespace einforge::cli
