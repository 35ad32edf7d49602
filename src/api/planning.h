#pragma once

// What compiling an einsum program and building a TensorIR function share.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driver/backend.h"
#include "einforge/einforge.h"
#include "frontend/einsum.h"

namespace einforge {

/// With copies of the constants and samples that are on a device.
class OptionsOnHost : public Options {
 public:
  explicit OptionsOnHost(Options given);

  [[nodiscard]] std::vector<DLTensor> constant_values() const;

 private:
  std::vector<Tensor> copies_;
};

frontend::EinsumProgram program_of(std::string_view text, const std::vector<Input>& inputs,
                                   const Options& options);

/// Refuses a `tune` that is no number of seconds.
void check_tuning_time(double seconds);

/// For Job::plan: the one that is given, or that a search finds, or else what the records hold.
/// `program`, if not null, is what the Graph was made from. `trials`, if not 0, also bounds the
/// search.
std::optional<std::string> choose_plan(const driver::Backend& backend, const driver::Job& job,
                                       const frontend::EinsumProgram* program,
                                       const Options& options, int64_t trials = 0);

}  // namespace einforge
