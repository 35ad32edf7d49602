#include "devices/opencl/device.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "devices/opencl/api.h"
#include "support/error.h"
#include "support/text.h"

namespace einforge::devices::opencl {
namespace {

template <class Value>
Value ask(cl_device_id device, cl_device_info what) {
  Value value{};
  check(cl().GetDeviceInfo(device, what, sizeof value, &value, nullptr), "describe itself");
  return value;
}

/// `query` takes the room, the place and where to put the size, as OpenCL's own do.
template <class Query>
std::string text_from(const Query& query) {
  size_t bytes = 0;
  if (query(0, nullptr, &bytes) != CL_SUCCESS) return "";
  std::string text(bytes, '\0');
  if (query(bytes, text.data(), nullptr) != CL_SUCCESS) return "";
  std::erase(text, '\0');
  return std::string(trim(text));
}

std::string ask_text(cl_device_id device, cl_device_info what) {
  return text_from([&](size_t room, void* text, size_t* bytes) {
    return cl().GetDeviceInfo(device, what, room, text, bytes);
  });
}

bool is_gpu(cl_device_id device) {
  return (ask<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

/// For a device that is the CPU, whose vector registers have `vector_bytes`.
void describe_as_cpu(device::Profile& profile, int vector_bytes) {
  profile.features.insert("simd");
  profile.features.erase("convert.float16");  // Their libraries take longer than einforge's own.
  profile.warp_size = 1;
  profile.vector_bytes = vector_bytes;
  profile.registers_per_thread = (vector_bytes == 64 ? 32 : 16) * vector_bytes / 4;
  profile.flops = 2.5e9 * vector_bytes * profile.processors;
  profile.bytes_per_second = 1e10 * profile.processors;
}

device::Profile profile_of(cl_device_id device) {
  const std::string extensions = ask_text(device, CL_DEVICE_EXTENSIONS);
  const auto extends = [&](std::string_view name) {
    return extensions.find(name) != std::string::npos;
  };
  const auto along_axes = ask<std::array<size_t, 3>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  device::Profile profile{
      .name = ask_text(device, CL_DEVICE_NAME),
      .arch = "opencl",
      .processors =
          static_cast<int>(std::max(ask<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), 1U)),
      .threads_per_block =
          static_cast<int>(std::min<size_t>({ask<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                             along_axes[0] > 0 ? along_axes[0] : 1024, 1024})),
      .shared_bytes_per_block =
          static_cast<int64_t>(ask<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
      .buffer_bytes = static_cast<int64_t>(ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
      .features = {"narrow", "vectors", "convert.float16"}};
  profile.shared_bytes_per_processor =
      std::max(profile.shared_bytes_per_processor, profile.shared_bytes_per_block);
  // Half of the parameters' room is left for scalars.
  profile.buffers_per_kernel = static_cast<int>(
      std::min<size_t>(ask<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / 16, 400));
  if (ask_text(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" || extends("cles_khr_int64"))
    profile.features.insert("int64");
  if (extends("cl_khr_fp64")) profile.features.insert("float64");
  if (extends("cl_khr_int64_base_atomics")) profile.features.insert("atomic.int64");
  if ((ask<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_FMA) != 0)
    profile.features.insert("fma");
  // A GPU may count the threads of a launch in 32 bits.
  profile.blocks[0] = is_gpu(device) ? (1 << 22) - 1 : INT32_MAX;
  profile.flops = 2.5e11 * profile.processors;
  if (!is_gpu(device)) {
    describe_as_cpu(profile,
                    static_cast<int>(std::clamp(
                        4 * ask<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 16U, 64U)));
  }
  return profile;
}

/// The one queue of a device, made when it is first used. It lasts for good.
class Queue {
 public:
  explicit Queue(cl_device_id device) : device_(device) {}

  cl_context context() {
    const std::scoped_lock lock(mutex_);
    cl_int status = CL_SUCCESS;
    if (context_ == nullptr)
      context_ = cl().CreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "start");
    if (commands_ == nullptr) commands_ = cl().CreateCommandQueue(context_, device_, 0, &status);
    check(status, "start");
    return context_;
  }

  cl_command_queue commands() {
    context();
    return commands_;
  }

 private:
  cl_device_id device_;
  std::mutex mutex_;
  cl_context context_ = nullptr;
  cl_command_queue commands_ = nullptr;
};

/// A forked process must not touch its parent's driver.
template <class Handle>
std::shared_ptr<std::remove_pointer_t<Handle>> owned(Handle handle, cl_int (*release)(Handle)) {
  return {handle, [release, process = getpid()](Handle own) {
            if (own != nullptr && getpid() == process) release(own);
          }};
}

class Program final : public device::Module {
 public:
  Program(std::shared_ptr<Queue> queue, cl_device_id device, const device::Source& source)
      : queue_(std::move(queue)), infos_(source.kernels) {
    const char* text = source.text.c_str();
    cl_int status = CL_SUCCESS;
    const auto program =
        owned(cl().CreateProgramWithSource(queue_->context(), 1, &text, nullptr, &status),
              cl().ReleaseProgram);
    check(status, "take the source");
    const bool can_round = (ask<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
                            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    if (cl().BuildProgram(program.get(), 1, &device,
                          can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w", nullptr,
                          nullptr) != CL_SUCCESS) {
      fail("{} could not compile the kernels:\n{}", ask_text(device, CL_DEVICE_NAME),
           text_from([&](size_t room, void* log, size_t* bytes) {
             return cl().GetProgramBuildInfo(program.get(), device, CL_PROGRAM_BUILD_LOG, room, log,
                                             bytes);
           }));
    }
    for (const device::KernelInfo& info : infos_) {
      kernels_.push_back(
          owned(cl().CreateKernel(program.get(), info.name.c_str(), &status), cl().ReleaseKernel));
      check(status, "find the kernel " + info.name);
    }
  }

  void launch(size_t kernel, const std::array<int64_t, 3>& blocks, std::span<void* const> buffers,
              std::span<const uint64_t> scalars, device::Stream /*stream*/) const override {
    const device::KernelInfo& info = infos_.at(kernel);
    std::array<size_t, 3> threads{};
    std::array<size_t, 3> all{};
    for (size_t axis = 0; axis < all.size(); ++axis) {
      threads[axis] = info.threads[axis];
      all[axis] = threads[axis] * blocks[axis];
    }
    // A kernel holds its arguments until it is queued.
    const std::scoped_lock lock(mutex_);
    cl_kernel handle = kernels_[kernel].get();
    cl_uint position = 0;
    for (void* const& buffer : buffers)
      check(
          cl().SetKernelArg(handle, position++, sizeof(cl_mem), static_cast<const void*>(&buffer)),
          "take a tensor");
    for (size_t i = 0; i < scalars.size(); ++i)
      check(cl().SetKernelArg(handle, position++, info.scalars.at(i).bits / 8, &scalars[i]),
            "take a scalar");
    check(cl().EnqueueNDRangeKernel(queue_->commands(), handle, 3, nullptr, all.data(),
                                    threads.data(), 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  std::shared_ptr<Queue> queue_;
  std::vector<device::KernelInfo> infos_;
  std::vector<std::shared_ptr<std::remove_pointer_t<cl_kernel>>> kernels_;
  mutable std::mutex mutex_;
};

class Device final : public device::Device {
 public:
  Device(cl_device_id handle, int number)
      : handle_(handle),
        number_(number),
        profile_(profile_of(handle)),
        queue_(std::make_shared<Queue>(handle)) {}

  [[nodiscard]] const device::Profile& profile() const override { return profile_; }
  [[nodiscard]] std::string maker() const override { return ask_text(handle_, CL_DEVICE_VENDOR); }
  [[nodiscard]] DLDevice id() const override { return {kDLOpenCL, number_}; }

  void* allocate(int64_t bytes) override {
    cl_int status = CL_SUCCESS;
    cl_mem buffer =
        cl().CreateBuffer(queue_->context(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    // Otherwise a driver finds that it has no room only at the first use.
    if (status == CL_SUCCESS)
      status = cl().EnqueueMigrateMemObjects(queue_->commands(), 1, &buffer,
                                             CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr,
                                             nullptr);
    if (status != CL_SUCCESS && buffer != nullptr) release(buffer);
    check(status, fmt::format("allocate {} bytes", bytes));
    return buffer;
  }

  void release(void* memory) noexcept override { release_(static_cast<cl_mem>(memory)); }

  void upload(void* to, const void* from, int64_t bytes, device::Stream /*stream*/) override {
    check(cl().EnqueueWriteBuffer(queue_->commands(), static_cast<cl_mem>(to), CL_TRUE, 0, bytes,
                                  from, 0, nullptr, nullptr),
          "receive a tensor");
  }

  void download(void* to, void* from, int64_t bytes, device::Stream /*stream*/) override {
    check(cl().EnqueueReadBuffer(queue_->commands(), static_cast<cl_mem>(from), CL_TRUE, 0, bytes,
                                 to, 0, nullptr, nullptr),
          "send a tensor");
  }

  void copy(void* to, void* from, int64_t bytes, device::Stream /*stream*/) override {
    if (to == from) return;
    check(cl().EnqueueCopyBuffer(queue_->commands(), static_cast<cl_mem>(from),
                                 static_cast<cl_mem>(to), 0, 0, bytes, 0, nullptr, nullptr),
          "copy a tensor");
  }

  void synchronize(device::Stream /*stream*/) override {
    check(cl().Finish(queue_->commands()), "finish its work");
  }

  std::unique_ptr<device::Module> load(const device::Source& source,
                                       const std::string& /*binary*/) override {
    return std::make_unique<Program>(queue_, handle_, source);
  }

 private:
  cl_device_id handle_;
  int number_;
  device::Profile profile_;
  std::shared_ptr<Queue> queue_;
  decltype(Api::ReleaseMemObject) release_ = cl().ReleaseMemObject;
};

}  // namespace

std::vector<std::shared_ptr<device::Device>> open_devices() {
  constexpr cl_uint kMost = 64;
  std::array<cl_platform_id, kMost> platforms{};
  cl_uint count = 0;
  if (cl().GetPlatformIDs(kMost, platforms.data(), &count) != CL_SUCCESS) count = 0;
  std::vector<cl_device_id> handles;
  for (cl_platform_id platform : std::span(platforms).first(std::min(count, kMost))) {
    std::array<cl_device_id, kMost> own{};
    cl_uint found = 0;
    if (cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMost, own.data(), &found) != CL_SUCCESS)
      continue;
    handles.insert(handles.end(), own.begin(), own.begin() + std::min(found, kMost));
  }
  std::erase_if(handles, [](cl_device_id device) {
    return ask<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE;
  });
  if (handles.empty()) fail("OpenCL has no device. {}", kDriverAdvice);
  std::ranges::stable_partition(handles, is_gpu);
  std::vector<std::shared_ptr<device::Device>> devices;
  for (cl_device_id handle : handles)
    devices.push_back(std::make_shared<Device>(handle, static_cast<int>(devices.size())));
  return devices;
}

}  // namespace einforge::devices::opencl
