#include "cli/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;
constexpr size_t kMaxRank = 64;  // NumPy's own.

constexpr auto kDtypes = std::to_array<std::pair<std::string_view, DLDataType>>({
    {"b1", runtime::kDLPackBool},
    {"i1", {kDLInt, 8, 1}},
    {"i2", {kDLInt, 16, 1}},
    {"i4", {kDLInt, 32, 1}},
    {"i8", {kDLInt, 64, 1}},
    {"u1", {kDLUInt, 8, 1}},
    {"u2", {kDLUInt, 16, 1}},
    {"u4", {kDLUInt, 32, 1}},
    {"u8", {kDLUInt, 64, 1}},
    {"f2", {kDLFloat, 16, 1}},
    {"f4", {kDLFloat, 32, 1}},
    {"f8", {kDLFloat, 64, 1}},
    {"V2", {kDLBfloat, 16, 1}},
});

struct Header {
  DLDataType dtype{};
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) damaged();
      expect(":");
      if (key == "descr") {
        read_dtype(header);
      } else if (key == "shape") {
        header.shape = shape();
      } else {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      }
      end_item("}");
    }
    if (!missing.empty() || !trim(rest_).empty()) damaged();
    return header;
  }

 private:
  [[noreturn]] static void damaged() { fail("its header is damaged"); }

  bool at(std::string_view token) {
    rest_ = trim(rest_);
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged();
  }

  void end_item(std::string_view closer) {
    if (!at(closer)) expect(",");
  }

  std::string_view quoted() {
    const std::string_view quote = at("\"") ? "\"" : "'";
    expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void read_dtype(Header& header) {
    if (at("[")) fail("it holds records; save each field as an array of its own");
    const std::string_view descr = quoted();
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const auto* found = std::ranges::find(kDtypes, descr.substr(has_order ? 1 : 0),
                                          &decltype(kDtypes)::value_type::first);
    if (found == kDtypes.end()) {
      fail("its dtype is '{}', which is not bool, an integer or a float of at most 64 bits",
           decode_text(descr.substr(0, 20)));
    }
    header.dtype = found->second;
    header.big_endian = descr.starts_with('>');
  }

  std::vector<int64_t> shape() {
    std::vector<int64_t> dims;
    expect("(");
    while (!accept(")")) {
      const auto [end, problem] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), dims.emplace_back());
      if (problem != std::errc() || dims.back() < 0 || dims.size() > kMaxRank) damaged();
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote it.
      end_item(")");
    }
    return dims;
  }

  std::string_view rest_;
};

std::string read_up_to(InputFile& file, size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(file.read(bytes));
  return bytes;
}

std::string read_header_part(InputFile& file, size_t count) {
  std::string bytes = read_up_to(file, count);
  if (bytes.size() < count) fail("it ends inside its header");
  return bytes;
}

Header read_header(InputFile& file) {
  const std::string magic = read_up_to(file, kMagic.size());
  if (magic.empty()) fail("it is empty");
  if (magic.starts_with("PK")) fail("it is an .npz archive; save one array with numpy.save");
  if (magic != kMagic) fail("it does not start as an .npy file does");
  const int version = static_cast<unsigned char>(read_header_part(file, 2).front());
  if (version < 1 || version > 3) fail("its format has the unknown version {}", version);
  size_t length = 0;
  int shift = 0;
  for (const char byte : read_header_part(file, version == 1 ? 2 : 4)) {
    length |= size_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
  }
  if (length > kMaxHeaderBytes) fail("its header is longer than {} bytes", kMaxHeaderBytes);
  return HeaderParser(read_header_part(file, length)).parse();
}

Tensor from_fortran_order(const Tensor& stored) {
  std::vector<int64_t> strides;
  int64_t stride = 1;
  for (const int64_t size : stored.shape()) strides.push_back(std::exchange(stride, stride * size));
  DLTensor columns = stored;
  columns.strides = strides.data();
  Tensor rows(columns.dtype, stored.shape());
  runtime::copy_elements(columns, rows);
  return rows;
}

/// `most` is the file's size, so that a damaged header takes no memory.
Tensor read_array(InputFile& file, uintmax_t most) {
  Header header = read_header(file);
  const DLTensor claimed{.device = {kDLCPU, 0},
                         .ndim = static_cast<int>(header.shape.size()),
                         .dtype = header.dtype,
                         .shape = header.shape.data()};
  const auto needed = runtime::checked_bytes(header.shape, runtime::element_bytes(header.dtype));
  const auto refuse = [&](size_t count) {
    fail("it is cut short: {} takes {} bytes, but {} follow the header", runtime::describe(claimed),
         needed.value_or(0), count);
  };
  if (needed && std::cmp_greater(*needed, most)) refuse(read_up_to(file, most).size());
  Tensor tensor(header.dtype, header.shape);
  const std::span bytes(tensor.data<char>(), runtime::dense_bytes(tensor));
  if (const size_t count = file.read(bytes); count < bytes.size()) refuse(count);
  if (!read_up_to(file, 1).empty()) fail("more data follows its {}", runtime::describe(tensor));
  if (header.big_endian) {
    const auto size = static_cast<size_t>(runtime::element_bytes(header.dtype));
    for (size_t i = 0; i < bytes.size(); i += size) std::ranges::reverse(bytes.subspan(i, size));
  }
  return header.fortran_order ? from_fortran_order(tensor) : std::move(tensor);
}

std::string descr_of(DLDataType dtype) {
  for (const auto& [name, known] : kDtypes) {
    if (runtime::same_dtype(dtype, known))
      return fmt::format("{}{}", dtype.bits == 8 ? '|' : '<', name);
  }
  fail("{} cannot be saved in an .npy file", runtime::dtype_name(dtype));
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  InputFile file(path);
  try {
    std::error_code ignored;  // A pipe's size is then the largest there is.
    return read_array(file, std::filesystem::file_size(path, ignored));
  } catch (const Error& problem) {
    fail("cannot load '{}': {}", path.string(), problem.what());
  }
}

void write_npy(AtomicFile& file, const DLTensor& tensor) {
  std::string header = fmt::format(
      "{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr_of(tensor.dtype),
      fmt::join(runtime::shape_of(tensor), ", "), tensor.ndim == 1 ? "," : "");
  // The format asks for padding that aligns the data to 64 bytes.
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  const int64_t length = round_up(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes;
  header.resize(length - 1, ' ');
  file.write(kMagic);
  file.write(std::string{1, 0, static_cast<char>(length & 0xff), static_cast<char>(length >> 8)});
  file.write(header + '\n');
  file.write({reinterpret_cast<const char*>(runtime::address(tensor)),
              static_cast<size_t>(runtime::dense_bytes(tensor))});
}

}  // namespace einforge::cli
