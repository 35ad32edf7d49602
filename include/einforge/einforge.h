#pragma once

// einforge compiles tensor algebra to native kernels. Every refusal is an einforge::Error.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einforge/error.h"
#include "einforge/tensor.h"

namespace einforge {

/// A tensor that a program is given at each call.
struct EINFORGE_API Input {
  /// `type` is a dtype and a shape: "float32[rows:48, 24]", in which `rows` may vary by call.
  Input(std::string name, std::string type);
  /// Has the sample's dtype and shape.
  Input(std::string name, const DLTensor& sample);

  std::string name;
  std::string type;
};

/// A tensor whose values are fixed. compile() copies them, and may pack them.
struct Constant {
  std::string name;
  DLTensor value;
};

struct Options {
  std::vector<Constant> constants;
  /// The results, in order. Empty means the last statement's tensor.
  std::vector<std::string> outputs;
  std::string backend = "cpu";
  /// From Kernel::plan(), or a dispatch table, or the path of a file with either. One that no
  /// longer fits is replaced, with a warning.
  std::optional<std::string> plan;
  /// Seconds to search for a faster plan. With 0, the records of earlier searches are used.
  double tune = 0;
  /// Typical values of integer inputs that hold indices or ranges, for the search to measure on.
  std::vector<Constant> samples;
  /// Checks every access, turns print() on, and gives debuggers symbols and source lines.
  bool debug = false;
};

/// Cheap to copy, and safe to call from many threads at once.
///
/// Tensors may have any strides, and an output may overlap an input. Bad arguments are refused
/// before anything is written; only an index that depends on data can fail later.
class EINFORGE_API Kernel {
 public:
  /// Allocates the results. A scatter's target is updated in place, and its result borrows it.
  std::vector<Tensor> operator()(const std::vector<Argument>& inputs,
                                 const std::vector<Keyword>& keywords = {}) const;

  /// Writes the results to `outputs`.
  void run(const std::vector<Argument>& inputs, const std::vector<DLTensor>& outputs,
           const std::vector<Keyword>& keywords = {}) const;

  /// As JSON. The interpreter has none.
  [[nodiscard]] std::optional<std::string> plan() const;

  /// What was fused, tiled and packed, in words.
  [[nodiscard]] std::string explain() const;

  /// A self-contained C++ file. The interpreter has none.
  [[nodiscard]] std::optional<std::string> source() const;

  /// Writes a file for load(), with the constants. A path that ends in ".so" gets a shared library
  /// for TVM-FFI instead, and one in ".a" a static library with a C header; neither needs einforge.
  /// A failure leaves the old file whole.
  void save(const std::filesystem::path& path) const;

 private:
  struct State;
  friend struct KernelAccess;

  explicit Kernel(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// `inputs` are in call order. A mistake in the text is a ProgramError.
EINFORGE_API Kernel compile(std::string_view program, const std::vector<Input>& inputs,
                            const Options& options = {});

/// The backward kernel. It takes `kernel`'s inputs and then, for each output `y` that holds floats,
/// its gradient `d_y`. It gives the gradient of each input named in `wrt`, or with none named of
/// each that holds floats and is passed by position. It updates no input. `tune` is as in Options.
EINFORGE_API Kernel grad(const Kernel& kernel, const std::vector<std::string>& wrt = {},
                         double tune = 0);

/// A kernel that Kernel::save() wrote, in this release or an earlier one, compiled for this
/// machine.
EINFORGE_API Kernel load(const std::filesystem::path& path);

/// NumPy's einsum. The kernels of recent calls are kept.
EINFORGE_API Tensor einsum(std::string_view subscripts, const std::vector<DLTensor>& operands);

/// Such as "0.1.0".
EINFORGE_API std::string_view version();

}  // namespace einforge
