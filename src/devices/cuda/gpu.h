#pragma once

// A device of CUDA's driver API, or of HIP's copy of it.

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "devices/cuda/abi.h"
#include "einforge/backend.h"

namespace einforge::devices {

class Gpu : public device::Device, public std::enable_shared_from_this<Gpu> {
 public:
  /// Makes a device this thread's current one while it lasts. The caller's own comes back after.
  class Current {
   public:
    explicit Current(Gpu& gpu) : gpu_(gpu), previous_(gpu.enter()) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { gpu_.leave(previous_); }

   private:
    Gpu& gpu_;
    int previous_;
  };

  Gpu(const abi::Driver& driver, DLDevice id) : driver_(driver), id_(id) {}

  [[nodiscard]] const device::Profile& profile() const final;
  [[nodiscard]] DLDevice id() const final { return id_; }
  [[nodiscard]] bool has_addresses() const final { return true; }

  [[nodiscard]] void* allocate(int64_t bytes) final;
  void release(void* memory) noexcept final;
  void upload(void* to, const void* from, int64_t bytes, device::Stream stream) final;
  void download(void* to, void* from, int64_t bytes, device::Stream stream) final;
  void copy(void* to, void* from, int64_t bytes, device::Stream stream) final;
  void synchronize(device::Stream stream) final;
  void synchronize_all() final;
  [[nodiscard]] std::unique_ptr<device::Module> load(const device::Source& source,
                                                     const std::string& binary) final;

 protected:
  /// Refuses unless `status` is success. `action` follows "could not".
  void check(abi::Status status, std::string_view action) const;

 private:
  class Module;

  /// Asked once, and only of a device that is used: one that is too old does not spoil the others.
  [[nodiscard]] virtual device::Profile measure() const = 0;
  /// Gives what leave() needs.
  virtual int enter() = 0;
  virtual void leave(int previous) noexcept = 0;
  [[nodiscard]] virtual std::string explain(abi::Status status) const = 0;
  /// Readies a function for its shared memory, and gives the bytes that each launch must ask for.
  virtual unsigned reserve_shared(void* function, int64_t bytes) = 0;

  /// A replayed graph would use memory that the pool has since given to others.
  void refuse_capture(device::Stream stream) const;

  /// Calls `destroy` on `handle` once no queued work can use it.
  void retire(abi::Status (*destroy)(void*), void* handle) noexcept;

  const abi::Driver& driver_;
  DLDevice id_;
  mutable std::mutex mutex_;
  mutable std::optional<device::Profile> profile_;
};

/// A typical device's figures, for one that has `processors` of the same kind.
device::Profile with_processors(device::Profile typical, int processors);

}  // namespace einforge::devices
