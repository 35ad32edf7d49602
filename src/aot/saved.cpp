#include "aot/saved.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <charconv>
#include <string_view>
#include <utility>

#include "frontend/program_json.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/files.h"

namespace einforge::aot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "einforge kernel ";
/// A gradient is version 2, or an older reader would take it for its program. Any other is still 1.
constexpr int kVersion = 2;
constexpr size_t kChecksumDigits = 16;

std::string checksum_text(XXH64_hash_t hash) { return fmt::format("{:016x}", hash); }

Json to_json(const Recipe& recipe) {
  Json fields = frontend::to_json(recipe.program);
  fields["backend"] = recipe.backend;
  fields["debug"] = recipe.program.debug;
  if (const auto& advice = recipe.advice) {
    fields["plan"] = {{"text", advice->plan}, {"isa", advice->isa}, {"threads", advice->threads}};
  }
  return fields;
}

void read_fields(std::string_view line, SavedKernel& saved) {
  Json fields;
  try {
    fields = parse_json(line);
  } catch (const Error& problem) {
    fail("its second line is not a JSON object: {}", problem.what());
  }
  if (!fields.is_object()) fail("its second line is not a JSON object");
  saved.program = frontend::program_from_json(fields);
  saved.program.debug = json_field<bool>(fields, "debug");
  saved.backend = json_field<std::string>(fields, "backend");
  if (const auto plan = fields.find("plan"); plan != fields.end()) {
    saved.advice = {json_field<std::string>(*plan, "text"), json_field<std::string>(*plan, "isa"),
                    json_field<int>(*plan, "threads")};
  }
}

void find_constants(std::string_view rest, SavedKernel& saved) {
  for (const auto& [name, dtype, dims] : saved.program.constants) {
    const auto type = frontend::storage_type(dtype);
    if (!type) fail("constant '{}' has an {}", name, frontend::unknown_dtype_message(dtype));
    std::vector<int64_t>& shape = saved.shapes.emplace_back();
    for (const frontend::Dim& dim : dims) shape.push_back(dim.size);
    const auto bytes = runtime::checked_bytes(shape, type->bytes());
    if (!bytes || *bytes > std::ssize(rest)) fail("it ends inside constant '{}'", name);
    DLTensor& tensor = saved.constants.emplace_back();
    tensor.data = const_cast<char*>(rest.data());
    tensor.device = {kDLCPU, 0};
    tensor.ndim = static_cast<int32_t>(shape.size());
    tensor.dtype = dtype == "bool" ? runtime::kDLPackBool : runtime::to_dlpack(*type);
    tensor.shape = shape.data();
    rest.remove_prefix(*bytes);
  }
  if (!rest.empty()) fail("it has {} bytes after its last constant", rest.size());
}

/// `rest` follows the magic words.
void refuse_newer(const fs::path& path, std::string_view rest) {
  int64_t version = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), version);
  if (version <= kVersion) return;
  fail("'{}' has format version {}, and this einforge reads up to {}: it needs a newer einforge",
       path.string(), version, kVersion);
}

std::vector<char> read_bytes(const fs::path& path) {
  InputFile file(path);
  std::vector<char> bytes(kMagic.size() + 16);
  bytes.resize(file.read(bytes));
  const std::string_view start(bytes.data(), bytes.size());
  if (!start.starts_with(kMagic)) {
    const bool is_library = start.starts_with("\177ELF") || start.starts_with("!<arch>");
    fail("'{}' is not a saved kernel{}", path.string(),
         is_library ? ", but a library: link it, or give a shared one to tvm_ffi.load_module" : "");
  }
  refuse_newer(path, start.substr(kMagic.size()));
  std::error_code error;
  if (const auto size = fs::file_size(path, error); !error) bytes.reserve(size);
  std::array<char, 1 << 16> piece{};
  while (const size_t count = file.read(piece)) {
    bytes.insert(bytes.end(), piece.data(), piece.data() + count);
  }
  return bytes;
}

void parse(SavedKernel& saved) {
  std::string_view rest(saved.bytes.data(), saved.bytes.size());
  const std::string_view checksum = rest.substr(rest.size() - kChecksumDigits);
  rest.remove_suffix(kChecksumDigits);
  if (checksum != checksum_text(XXH64(rest.data(), rest.size(), 0))) {
    fail("its checksum is wrong, so it was cut short or changed");
  }
  const auto next_line = [&] {
    const size_t end = rest.find('\n');
    if (end == std::string_view::npos) fail("it ends inside its first two lines");
    return std::exchange(rest, rest.substr(end + 1)).substr(0, end);
  };
  const std::string_view version = next_line().substr(kMagic.size());
  if (version != "1" && version != "2") fail("it has no format version");
  read_fields(next_line(), saved);
  find_constants(rest, saved);
}

}  // namespace

void write_saved(const Recipe& recipe, const fs::path& path) {
  AtomicFile file(path);
  XXH64_state_t checksum;
  XXH64_reset(&checksum, 0);
  const auto write = [&](std::string_view bytes) {
    XXH64_update(&checksum, bytes.data(), bytes.size());
    file.write(bytes);
  };
  write(fmt::format("{}{}\n{}\n", kMagic, recipe.program.gradients.empty() ? 1 : kVersion,
                    json_text(to_json(recipe))));
  for (const DLTensor& constant : recipe.constants.tensors()) {
    write({static_cast<char*>(constant.data), static_cast<size_t>(runtime::dense_bytes(constant))});
  }
  file.write(checksum_text(XXH64_digest(&checksum)));
  file.sync();
  file.commit();
}

bool is_saved_kernel(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  std::string start(kMagic.size(), '\0');
  InputFile(path).read(start);
  return start == kMagic;
}

SavedKernel read_saved(const fs::path& path) {
  static_assert(kMagic.size() >= kChecksumDigits);
  SavedKernel saved;
  saved.bytes = read_bytes(path);
  try {
    parse(saved);
  } catch (const Error& problem) {
    fail("'{}' is damaged: {}", path.string(), problem.what());
  }
  return saved;
}

}  // namespace einforge::aot
