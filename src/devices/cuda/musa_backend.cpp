
#include "devices/builtin.h"
#include "devices/cuda/kits.h"
#include "devices/source_only.h"
#include "support/error.h"
#include "support/numbers.h"

namespace einforge::devices {
namespace {

/// Before mp_31 a warp has 128 lanes and no mask of 32 bits names them, so nothing is shuffled.
device::Profile moore_threads_profile(int level) {
  const std::string arch = fmt::format("mp_{}", level);
  device::Profile profile{
      .name = arch,
      .arch = arch,
      .warp_size = level < 31 ? 128 : 32,
      .threads_per_block = 1024,
      .blocks = {INT32_MAX, 65535, 65535},
      .shared_bytes_per_block = (level < 22 ? 28 : 48) << 10,
      .features = {"int64", "float64", "narrow", "vectors", "fma", "math", "atomic.float32"}};
  if (profile.warp_size == 32) profile.features.insert("shuffle");
  return profile;
}

class MusaBackend final : public SourceOnlyBackend {
 public:
  [[nodiscard]] std::string name() const override { return "musa"; }
  [[nodiscard]] device::Language language() const override { return {"musa"}; }

  [[nodiscard]] std::optional<device::Profile> architecture(std::string_view arch) const override {
    if (!arch.starts_with("mp_")) return std::nullopt;
    const int level = exact_number<int>(arch.substr(3)).value_or(0);
    if (level < 21 || level > 99) {
      fail("expected a Moore Threads architecture such as mp_21, mp_22 or mp_31, got '{:.80}'",
           arch);
    }
    return moore_threads_profile(level);
  }
  [[nodiscard]] device::Profile default_profile() const override {
    return moore_threads_profile(22);
  }

  [[nodiscard]] HostKit host_kit(const device::Source& /*source*/,
                                 const device::Profile& profile) const override {
    return musa_kit(profile.arch);
  }

 private:
  [[nodiscard]] std::string toolchain() const override { return "Moore Threads' MUSA SDK"; }
};

}  // namespace

std::shared_ptr<const device::Backend> musa_backend() { return std::make_shared<MusaBackend>(); }

}  // namespace einforge::devices
