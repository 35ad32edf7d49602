#include "devices/vulkan/glslang.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace einforge::devices::vulkan {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostShaderBytes = size_t{1} << 30;

fs::path find_glslang() {
  if (auto path = find_program({"glslangValidator", "glslang"})) return *std::move(path);
  fail("glslangValidator is not on the PATH. Install the Vulkan SDK or, on Debian, glslang-tools.");
}

Spirv compile_kernel(const fs::path& compiler, const fs::path& file, const std::string& kernel,
                     ShaderLanguage language) {
  const fs::path output = file.parent_path() / (kernel + ".spv");
  // Drivers optimise. glslang's own passes take longer than all the rest, and fold away NaN.
  std::vector<std::string> command{compiler, "--target-env", "vulkan1.2", "-S", "comp", "-Od"};
  if (language == ShaderLanguage::Hlsl) {
    command.insert(command.end(), {"-D", "-e", "main", "-DEINFORGE_SPIRV"});
  }
  command.insert(command.end(), {"-DEINFORGE_KERNEL_" + kernel, "-o", output, file});
  const Finished finished = run_program(command);
  if (finished.status != 0) {
    fail("{} could not compile the kernel '{}':\n{}", compiler.filename().string(), kernel,
         trim(finished.output));
  }
  Spirv shader = parse_spirv(read_file(output, kMostShaderBytes));
  if (language == ShaderLanguage::Hlsl) keep_special_values(shader);
  return shader;
}

}  // namespace

std::string glslang_version() {
  static std::mutex mutex;
  static auto& known = *new std::map<fs::path, std::string>;
  const fs::path compiler = find_glslang();
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(compiler); found != known.end()) return found->second;

  const Finished finished = run_program({compiler, "--version"});
  if (finished.status != 0) fail("{} does not run:\n{}", compiler.string(), trim(finished.output));
  // Its first line is "Glslang Version: 11:12.0.0".
  const std::string line = finished.output.substr(0, finished.output.find('\n'));
  return known[compiler] = fmt::format("glslang {}", trim(line.substr(line.rfind(':') + 1)));
}

std::vector<Spirv> compile_shaders(const device::Source& source, ShaderLanguage language) {
  const fs::path compiler = find_glslang();
  const TemporaryFolder folder;
  const fs::path file =
      folder.path() / (language == ShaderLanguage::Glsl ? "kernels.comp" : "kernels.hlsl");
  write_scratch_file(file, source.text);

  // Each kernel takes a process, which spends most of its time starting.
  std::vector<Spirv> shaders(source.kernels.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t at = next++; at < shaders.size(); at = next++) {
      shaders[at] = compile_kernel(compiler, file, source.kernels[at].name, language);
    }
  };
  const size_t workers = std::min<size_t>(shaders.size(), std::thread::hardware_concurrency());
  std::vector<std::future<void>> others;
  while (others.size() + 1 < workers) others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
  return shaders;
}

}  // namespace einforge::devices::vulkan
