#include "devices/cuda/gpu.h"

#include <fmt/ranges.h>

#include <bit>
#include <utility>
#include <vector>

#include "support/error.h"

namespace einforge::devices {

class Gpu::Module final : public device::Module {
 public:
  Module(std::shared_ptr<Gpu> gpu, const device::Source& source, const std::string& binary)
      : gpu_(std::move(gpu)), most_blocks_(gpu_->profile().blocks) {
    const Current current(*gpu_);
    const abi::Driver& driver = gpu_->driver_;
    void* module = nullptr;
    gpu_->check(driver.load_module(&module, binary.c_str()), "load the kernels");
    handle_.reset(module,
                  [gpu = gpu_](void* own) { gpu->retire(gpu->driver_.unload_module, own); });
    for (const device::KernelInfo& info : source.kernels) {
      void* function = nullptr;
      gpu_->check(driver.find_function(&function, module, info.name.c_str()),
                  "find the kernel " + info.name);
      kernels_.push_back({function, info.threads, gpu_->reserve_shared(function, info.shared_bytes),
                          "launch " + info.name});
    }
  }

  void launch(size_t kernel, const std::array<int64_t, 3>& blocks, std::span<void* const> buffers,
              std::span<const uint64_t> scalars, device::Stream stream) const override {
    const auto& [function, threads, shared_bytes, action] = kernels_.at(kernel);
    for (size_t axis = 0; axis < blocks.size(); ++axis) {
      if (blocks[axis] <= most_blocks_[axis]) continue;
      fail("could not {} with {} blocks: the most is {}", action, fmt::join(blocks, " x "),
           fmt::join(most_blocks_, " x "));
    }
    // The driver only reads each parameter, and takes as many bytes as the kernel declares.
    static_assert(std::endian::native == std::endian::little);
    std::vector<void*> parameters;
    parameters.reserve(buffers.size() + scalars.size());
    for (void* const& buffer : buffers) {
      parameters.push_back(static_cast<void*>(const_cast<void**>(&buffer)));
    }
    for (const uint64_t& scalar : scalars) parameters.push_back(const_cast<uint64_t*>(&scalar));

    const Current current(*gpu_);
    gpu_->refuse_capture(stream);
    gpu_->check(
        gpu_->driver_.launch(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                             threads[2], shared_bytes, stream, parameters.data(), nullptr),
        action);
  }

 private:
  struct Kernel {
    void* function;
    std::array<int, 3> threads;
    unsigned shared_bytes;
    std::string action;
  };

  std::shared_ptr<Gpu> gpu_;
  std::array<int64_t, 3> most_blocks_;
  std::shared_ptr<void> handle_;
  std::vector<Kernel> kernels_;
};

const device::Profile& Gpu::profile() const {
  const std::scoped_lock lock(mutex_);
  if (!profile_) profile_ = measure();
  return *profile_;
}

void* Gpu::allocate(int64_t bytes) {
  const Current current(*this);
  void* memory = nullptr;
  const abi::Status status = driver_.allocate(&memory, bytes);
  if (status == abi::kOutOfMemory) {
    fail("{} is out of memory: it could not allocate {} bytes ({})", profile().name, bytes,
         explain(status));
  }
  check(status, "allocate memory");
  return memory;
}

void Gpu::release(void* memory) noexcept { retire(driver_.release, memory); }

void Gpu::upload(void* to, const void* from, int64_t bytes, device::Stream stream) {
  const Current current(*this);
  check(driver_.upload(to, from, bytes, stream), "copy to the device");
  // Pinned memory is read only when the copy's turn comes.
  check(driver_.synchronize_stream(stream), "finish its work");
}

void Gpu::download(void* to, void* from, int64_t bytes, device::Stream stream) {
  const Current current(*this);
  check(driver_.download(to, from, bytes, stream), "copy from the device");
  check(driver_.synchronize_stream(stream), "finish its work");
}

void Gpu::copy(void* to, void* from, int64_t bytes, device::Stream stream) {
  const Current current(*this);
  refuse_capture(stream);
  check(driver_.copy(to, from, bytes, stream), "copy within the device");
}

void Gpu::synchronize(device::Stream stream) {
  const Current current(*this);
  check(driver_.synchronize_stream(stream), "finish its work");
}

void Gpu::synchronize_all() {
  const Current current(*this);
  check(driver_.synchronize_device(), "finish its work");
}

void Gpu::refuse_capture(device::Stream stream) const {
  int state = 0;
  if (stream != nullptr) check(driver_.is_capturing(stream, &state), "use the stream");
  if (state != 0) fail("the stream is being captured into a graph, which cannot hold a kernel");
}

std::unique_ptr<device::Module> Gpu::load(const device::Source& source, const std::string& binary) {
  return std::make_unique<Module>(shared_from_this(), source, binary);
}

void Gpu::check(abi::Status status, std::string_view action) const {
  if (status == abi::kSuccess) return;
  fail("{} device {} could not {}: {}", id_.device_type == kDLCUDA ? "CUDA" : "HIP", id_.device_id,
       action, explain(status));
}

void Gpu::retire(abi::Status (*destroy)(void*), void* handle) noexcept {
  try {
    const Current current(*this);
    driver_.synchronize_device();
    destroy(handle);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The driver has shut down, or this process is a fork. Either way nothing is left to free.
  }
}

device::Profile with_processors(device::Profile typical, int processors) {
  const double share = static_cast<double>(processors) / typical.processors;
  typical.processors = processors;
  typical.flops *= share;
  typical.matrix_flops *= share;
  return typical;
}

}  // namespace einforge::devices
