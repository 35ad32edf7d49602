#pragma once

// Antares's saved kernels: C++ whose comments say how to run it (docs/source.md).

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace einforge::cli {

/// The line that parts kernels in a file, and the source from the rest on standard output.
std::string rule();

struct TensorType {
  std::string name;
  std::string dtype;  ///< As declared.
  ir::Type type;
  std::vector<int64_t> shape;

  [[nodiscard]] int64_t count() const;
  [[nodiscard]] int64_t bytes() const { return count() * type.bytes(); }
};

/// "m:float32[6, 9]".
std::string to_string(const TensorType& tensor);

/// The two sides of a GLOBALS or a LOCAL line.
struct Interface {
  std::vector<TensorType> inputs, outputs;

  [[nodiscard]] std::vector<TensorType> arguments() const;
};

std::string to_string(const Interface& interface);

struct LocalKernel {
  std::string name;
  Interface interface;
  int line = 0;
  int ranks = 1;
  bool runs_once = false;
};

/// The lines under GLOBALS. Each value is one line.
struct Header {
  std::string backend;
  std::string device = "default";
  std::optional<std::string> config;
  std::optional<std::string> compute_v1;
  std::optional<std::string> values;  ///< VAMAP.
};

struct KernelFile {
  std::string name;  ///< For messages.
  std::string text;
  Interface globals;
  Header header;
  std::vector<LocalKernel> kernels;  ///< In launch order.
  std::vector<TensorType> tensors;   ///< Each once: the globals, and then scratch.
};

/// A refusal names the file and its line.
KernelFile parse_kernel_file(std::string_view bytes, std::string name);
KernelFile read_kernel_file(const std::filesystem::path& path);

/// `code` under the GLOBALS line and the header.
std::string with_header(const Interface& globals, const Header& header, std::string_view code);

/// What the last lines of a saved file say.
struct Performance {
  double seconds = 0;
  int64_t step = 0;  ///< The trial that found it.
  int64_t planned_steps = 0;
  bool completed = false;
};

std::string trailer(const Performance& performance);

}  // namespace einforge::cli
