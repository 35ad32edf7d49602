#include "support/profiles.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "support/ascii.h"
#include "support/error.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge {
namespace {

using device::Profile;

/// The makers' published figures, without sparsity. An MI250 is two devices, and this is one.
struct Product {
  std::string_view name, arch;
  int processors;
  double bytes_per_second, flops, matrix_flops;
};

constexpr auto kProducts = std::to_array<Product>({
    {"A10", "sm_86", 72, 0.6e12, 31.2e12, 125e12},
    {"A100", "sm_80", 108, 1.555e12, 19.5e12, 312e12},
    {"H100", "sm_90a", 132, 3.35e12, 67e12, 989e12},
    {"MI100", "gfx908", 120, 1.229e12, 23.1e12, 184.6e12},
    {"MI250", "gfx90a", 104, 1.638e12, 22.6e12, 181e12},
    {"MI300", "gfx942", 304, 5.3e12, 81.7e12, 1307e12},
});

Profile like(std::string_view product, std::string_view arch) {
  const Product& known = *std::ranges::find(kProducts, product, &Product::name);
  return {.name = std::string(known.arch.starts_with(arch) ? known.name : arch),
          .arch = std::string(arch),
          .processors = known.processors,
          .threads_per_block = 1024,
          .blocks = {INT32_MAX, 65535, 65535},
          .buffers_per_kernel = 400,
          .bytes_per_second = known.bytes_per_second,
          .flops = known.flops,
          .matrix_flops = known.matrix_flops,
          .features = {"int64", "float64", "narrow", "vectors", "convert.float16", "fma", "math",
                       "shuffle", "atomic.float32", "atomic.float64", "atomic.int64"}};
}

Profile generic_profile() {
  return {.name = "generic",
          .arch = "generic",
          .features = {"int64", "float64", "narrow", "vectors", "fma"}};
}

}  // namespace

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  for (const Product& product : kProducts) names.emplace_back(product.name);
  names.emplace_back("generic");
  return names;
}

Profile named_profile(std::string_view name) {
  std::string wanted = lower_case(trim(name));
  for (const std::string_view maker : {"nvidia", "amd"}) {
    if (wanted.starts_with(maker)) wanted.erase(0, maker.size() + 1);
  }
  if (wanted == "generic") return generic_profile();
  for (const Product& product : kProducts) {
    if (wanted != lower_case(product.name)) continue;
    if (auto profile = nvidia_profile(product.arch)) return *std::move(profile);
    if (auto profile = amd_profile(product.arch)) return *std::move(profile);
  }
  const std::vector<std::string> names = profile_names();
  fail("unknown hardware '{:.80}' (there are {}){}", name, fmt::join(names, ", "),
       did_you_mean(name, names));
}

std::optional<Profile> nvidia_profile(std::string_view arch) {
  if (!arch.starts_with("sm_") && !arch.starts_with("compute_")) return std::nullopt;
  const std::string_view digits = arch.substr(arch.find('_') + 1);
  int level = 0;
  const char* end = digits.data() + digits.size();
  const std::string_view rest(std::from_chars(digits.data(), end, level).ptr, end);
  if (level < 75 || level > 999 || !(rest.empty() || rest == "a" || rest == "f")) {
    fail("expected an NVIDIA architecture from sm_75 on, got '{:.80}'", arch);
  }
  const bool is_large = level >= 90 && level < 120;
  Profile profile = like(level == 80 ? "A100" : is_large ? "H100" : "A10", arch);
  profile.registers_per_thread = 255;
  profile.threads_per_processor = level == 80 || is_large ? 2048 : level < 80 ? 1024 : 1536;
  const int64_t kilobytes = level < 80                   ? 64
                            : level == 80 || level == 87 ? 164
                            : is_large                   ? 228
                                                         : 100;
  profile.shared_bytes_per_processor = kilobytes << 10;
  // From sm_80 on, the driver keeps a kilobyte of each block's.
  profile.shared_bytes_per_block = (kilobytes - (level < 80 ? 0 : 1)) << 10;
  profile.features.insert({"ldmatrix", "wmma"});
  if (level >= 80) profile.features.insert({"cp.async", "mma.float16", "mma.bfloat16", "mma.int8"});
  if (level == 90 && rest == "a") profile.features.insert("wgmma");
  return profile;
}

std::optional<Profile> amd_profile(std::string_view arch) {
  if (!arch.starts_with("gfx")) return std::nullopt;
  const std::string_view number = arch.substr(3);
  const bool is_rdna = number.size() == 4 && number[0] == '1';
  if ((!is_rdna && !(number.size() == 3 && number[0] == '9')) ||
      number.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    fail("expected an AMD architecture such as gfx90a, gfx942 or gfx1100, got '{:.80}'", arch);
  }
  const bool is_cdna3 = !is_rdna && number >= "940";
  Profile profile = like(is_cdna3 ? "MI300" : number == "90a" ? "MI250" : "MI100", arch);
  profile.warp_size = is_rdna ? 32 : 64;
  profile.threads_per_processor = 2048;
  // The grid is counted in threads, of which there may be 2^32 along each axis.
  profile.blocks[0] = (int64_t{1} << 32) / profile.threads_per_block - 1;
  profile.shared_bytes_per_block = profile.shared_bytes_per_processor = 64 << 10;
  profile.registers_per_thread = 256;
  profile.registers_per_processor = (is_cdna3 || number == "90a" ? 128 : 64) << 10;
  // The hardware's own sums of floats flush subnormals, or fail on some kinds of memory.
  profile.features.erase("atomic.float32");
  profile.features.erase("atomic.float64");
  // AMD's library promises only OpenCL's accuracy, which for erf and pow is 16 ulp.
  profile.features.erase("math");
  if (is_cdna3) profile.features.insert({"mfma.float16", "mfma.bfloat16", "mfma.int8x8"});
  if (number == "90a") profile.features.insert({"mfma.float16", "mfma.bfloat16", "mfma.int8"});
  if (number == "908") profile.features.insert({"mfma.float16", "mfma.int8"});
  if (!profile.has("mfma.float16")) profile.matrix_flops = 0;
  return profile;
}

Machine machine_of(Profile profile) {
  Machine machine{.isa = profile.arch,
                  .cpu = profile.name,
                  .features = {profile.features.begin(), profile.features.end()},
                  .vector_bytes = profile.vector_bytes,
                  .threads = profile.processors};
  machine.gpu = std::make_shared<const Profile>(std::move(profile));
  return machine;
}

}  // namespace einforge
