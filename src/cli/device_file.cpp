#include "cli/device_file.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "cli/variables.h"
#include "ir/device_program.h"
#include "runtime/device_faults.h"
#include "runtime/device_tensor.h"
#include "runtime/dtype.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/settings.h"

namespace einforge::cli {
namespace {

/// Comments may have been edited, and some drivers take a launch on trust.
void check_limits(const KernelFile& file, const device::Profile& profile) {
  for (const LocalKernel& kernel : file.kernels) {
    const auto require = [&](double count, std::string_view what, int64_t most) {
      if (count <= static_cast<double>(most)) return;
      fail("in '{}', line {}: {} has {} {}, but {} allows {}", file.name, kernel.line, kernel.name,
           count, what, profile.name, most);
    };
    require(1.0 * kernel.threads[0] * kernel.threads[1] * kernel.threads[2], "threads in a block",
            profile.threads_per_block);
    require(static_cast<double>(kernel.shared_bytes), "bytes of shared memory",
            profile.shared_bytes_per_block);
    for (size_t d = 0; d < 3; ++d) {
      require(static_cast<double>(kernel.blocks[d]), fmt::format("blocks along {}", "xyz"[d]),
              profile.blocks[d]);
    }
  }
}

std::unique_ptr<device::Module> load(const KernelFile& file, const driver::DeviceTarget& target) {
  device::Device& device = *target.require_device();
  check_limits(file, device.profile());
  if (file.kernels.empty()) return nullptr;
  const device::Source source = source_of(file);
  return device.load(source, target.backend->compile(source, device.profile()));
}

class DeviceFileSubject final : public Subject {
 public:
  DeviceFileSubject(const KernelFile& file, const driver::DeviceTarget& target)
      : module_(load(file, target)), mirror_(target.device, allocate_all(file)) {
    for (const LocalKernel& kernel : file.kernels) {
      Launch launch{kernel, launches_.size()};
      for (const TensorType& tensor : kernel.interface.arguments()) {
        const auto found = std::ranges::find(file.tensors, tensor.name, &TensorType::name);
        launch.buffers.push_back(mirror_.copies()[found - file.tensors.begin()].data);
      }
      for (const Scalar& scalar : kernel.scalars) launch.scalars.push_back(scalar.value);
      launches_.push_back(std::move(launch));
    }
  }

  void run(bool dumps) override {
    for (const auto& [kernel, position, buffers, scalars] : launches_) {
      if ((kernel.runs_once && has_run_) || std::ranges::count(kernel.blocks, 0) > 0) continue;
      module_->launch(position, kernel.blocks, buffers, scalars, nullptr);
      if (!dumps) continue;
      fetch();
      for (const TensorType& output : kernel.interface.outputs) dump(kernel.name, output);
    }
    has_run_ = true;
  }

  [[nodiscard]] const driver::Mirror& mirror() const override { return mirror_; }

  void fetch() const override {
    mirror_.fetch();
    for (const Launch& launch : launches_) {
      const LocalKernel& kernel = launch.kernel;
      if (kernel.checks.empty()) continue;
      const auto* record = find(kernel.interface.outputs.back().name)->data<int32_t>();
      if (const auto fault = runtime::describe_fault({record, ir::kFaultWords}, kernel.checks))
        throw Error(*fault);
    }
  }

 private:
  struct Launch {
    LocalKernel kernel;
    size_t position;
    std::vector<void*> buffers;
    std::vector<uint64_t> scalars;
  };

  std::vector<DLTensor> allocate_all(const KernelFile& file) {
    std::vector<DLTensor> tensors;
    for (const TensorType& type : file.tensors) {
      tensors.push_back(allocate(type));
      if (const auto value = file.values.find(type.name); value != file.values.end()) {
        const uint64_t bits = bits_of_value(type, value->second);
        std::memcpy(tensors.back().data, &bits, type.bytes());
      }
    }
    return tensors;
  }

  std::unique_ptr<device::Module> module_;
  driver::Mirror mirror_;
  std::vector<Launch> launches_;
  bool has_run_ = false;
};

}  // namespace

device::Source source_of(const KernelFile& file) {
  device::Source source{file.text};
  for (const LocalKernel& kernel : file.kernels) {
    device::KernelInfo info{kernel.name, kernel.threads, kernel.shared_bytes,
                            static_cast<int>(kernel.interface.arguments().size())};
    for (const Scalar& scalar : kernel.scalars)
      info.scalars.push_back(runtime::to_dlpack(scalar.type));
    source.kernels.push_back(std::move(info));
  }
  return source;
}

driver::DeviceTarget target_for(const KernelFile& file, const driver::Backend& backend) {
  try {
    return driver::target_of(backend);
  } catch (const Error& absence) {
    const auto saved = backend.vendor->architecture(file.header.arch.value_or(""));
    if (!saved || settings::hardware_config()) throw;
    return {backend.vendor, nullptr, absence.what(), *saved};
  }
}

void check_builds(const KernelFile& file, const driver::DeviceTarget& target) {
  if (target.device) {
    load(file, target);
    return;
  }
  check_limits(file, target.profile);
  try {
    std::ignore = target.backend->compiler();
  } catch (const Error&) {
    return;
  }
  if (!file.kernels.empty()) std::ignore = target.backend->compile(source_of(file), target.profile);
}

std::unique_ptr<Subject> subject_of(const KernelFile& file, const driver::DeviceTarget& target) {
  return std::make_unique<DeviceFileSubject>(file, target);
}

uint64_t bits_of_value(const TensorType& tensor, std::string_view number) {
  uint64_t bits = 0;
  if (tensor.type.is_float()) {
    runtime::store_real(tensor.type, &bits, to_number<double>(number).value());
  } else {
    runtime::store_integer(tensor.type, &bits, to_number<int64_t>(number).value());
  }
  return bits;
}

}  // namespace einforge::cli
