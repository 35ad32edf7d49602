#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/measure.h"
#include "cli/npy.h"
#include "cli/program.h"
#include "driver/compile.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/files.h"

namespace einforge::cli {
namespace {

constexpr int64_t kElementsShown = 16;

struct TensorFile {
  std::string name;
  std::filesystem::path path;
};

std::vector<TensorFile> output_files(const std::vector<std::string>& pairs) {
  const auto place = [](const std::filesystem::path& path) {
    return std::filesystem::absolute(path).lexically_normal();
  };
  std::vector<TensorFile> files;
  for (const std::string& pair : pairs) {
    const auto [name, path] = split_assignment(pair, "--output", "NAME=FILE");
    for (const TensorFile& earlier : files) {
      if (place(earlier.path) != place(path)) continue;
      throw UsageError(fmt::format("outputs '{}' and '{}' would both be saved as '{}'",
                                   earlier.name, name, path));
    }
    files.push_back({name, path});
  }
  return files;
}

void print_result(const runtime::Parameter& output, const Tensor& tensor) {
  const int64_t count = runtime::element_count(tensor);
  std::vector<std::string> shown;
  for (int64_t i = 0; i < std::min(count, kElementsShown); ++i) {
    shown.push_back(element_text(tensor, output.type, i));
  }
  if (count > kElementsShown) shown.emplace_back("...");
  fmt::print("{}: {} = [{}]\n", output.name, runtime::describe(tensor), fmt::join(shown, ", "));
}

}  // namespace

void run_file(ProgramOptions options, const std::vector<std::string>& saved, const Target& target) {
  const std::vector<TensorFile> outputs = output_files(saved);
  for (const TensorFile& output : outputs) options.outputs.push_back(output.name);
  const Program program = read_program(options, target);

  // A path that cannot be written is found before the work, and none is replaced until all can be.
  std::list<AtomicFile> files;
  for (const TensorFile& output : outputs) files.emplace_back(output.path);

  driver::Job job = program.job(target);
  job.plan = choose_plan(options, program, target);
  const auto compiled = driver::compile(target.backend, job);
  const std::vector<Tensor> tensors = program.make_inputs();
  const std::vector<Tensor> results =
      compiled->kernel.call(std::vector<Argument>(tensors.begin(), tensors.end()), {});

  size_t next = 0;
  for (AtomicFile& file : files) {
    write_npy(file, results[next++]);
    file.sync();
  }
  for (AtomicFile& file : files) file.commit();
  for (size_t i = 0; i < results.size(); ++i) {
    print_result(compiled->kernel.signature().outputs[i], results[i]);
  }
}

}  // namespace einforge::cli
