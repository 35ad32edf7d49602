#include "frontend/subscripts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace einforge::frontend {
namespace {

using Labels = std::vector<std::string>;

/// What is written for one operand, or for the result.
struct Term {
  std::string letters;
  std::optional<size_t> ellipsis;  ///< How many letters come before it.

  /// The ellipsis stands for `covered` dimensions. They are numbered from the right, as
  /// broadcasting lines them up.
  [[nodiscard]] Labels labels(size_t covered) const {
    Labels result;
    for (size_t i = 0; i <= letters.size(); ++i) {
      for (size_t n = ellipsis == i ? covered : 0; n > 0; --n) {
        result.push_back(fmt::format("_{}", n));
      }
      if (i < letters.size()) result.emplace_back(1, letters[i]);
    }
    return result;
  }
};

Term parse_term(std::string_view text) {
  Term term;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      term.letters += c;
    } else if (text.substr(i).starts_with("...") && !term.ellipsis) {
      term.ellipsis = term.letters.size();
      i += 2;
    } else if (c != ' ') {
      fail("einsum: the subscripts '{:.80}' may hold only letters and one '...'",
           decode_text(text));
    }
  }
  return term;
}

std::vector<Term> parse_terms(std::string_view text) {
  std::vector<Term> terms;
  for (size_t comma = 0; comma != std::string_view::npos; text.remove_prefix(comma + 1)) {
    comma = text.find(',');
    terms.push_back(parse_term(text.substr(0, comma)));
  }
  return terms;
}

/// The letters that appear once, in order, after the ellipsis.
Term implicit_result(const std::vector<Term>& terms) {
  std::map<char, int> counts;
  for (const Term& term : terms) {
    for (const char letter : term.letters) ++counts[letter];
  }
  Term result{"", 0};
  for (const auto& [letter, count] : counts) {
    if (count == 1) result.letters += letter;
  }
  return result;
}

/// numpy.result_type, with kBool for bool.
ir::Type result_type(const std::vector<Declaration>& operands) {
  std::map<ir::TypeCode, int> widest;
  for (const Declaration& operand : operands) {
    if (operand.dtype == "bool") continue;
    const std::optional<ir::Type> type = ir::type_named(operand.dtype);
    if (!type) fail("einsum: {}", unknown_dtype_message(operand.dtype));
    widest[type->code] = std::max<int>(widest[type->code], type->bits);
  }
  const auto of = [](ir::TypeCode code, int bits) {
    return ir::Type{code, static_cast<uint16_t>(std::min(bits, 64))};
  };
  const int sign = widest[ir::TypeCode::Int];
  const int unsign = widest[ir::TypeCode::UInt];
  const int ieee = widest[ir::TypeCode::Float];
  const int brain = widest[ir::TypeCode::BFloat];
  if (ieee + brain > 0) {
    const int bits = std::max({ieee, brain * (ieee > 0 ? 2 : 1), 2 * sign, 2 * unsign});
    return bits == brain ? ir::kBFloat16 : of(ir::TypeCode::Float, bits);
  }
  if (sign == 0) return unsign == 0 ? ir::kBool : of(ir::TypeCode::UInt, unsign);
  return unsign == 64 ? ir::kFloat64 : of(ir::TypeCode::Int, std::max(sign, 2 * unsign));
}

/// Narrow types are multiplied and summed in 32 bits, which for integers gives the same result.
ir::Type working_type(ir::Type result) {
  if (result.bits >= 32) return result;
  return result.is_integer() ? ir::kInt32 : ir::kFloat32;
}

std::string describe(const std::string& label) {
  return label.starts_with('_') ? "a dimension under '...'" : "'" + label + "'";
}

std::map<std::string, int64_t> broadcast_extents(const std::vector<Labels>& labels,
                                                 const std::vector<Declaration>& operands) {
  std::map<std::string, int64_t> extents;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::map<std::string, int64_t> own;
    for (size_t d = 0; d < labels[i].size(); ++d) {
      const std::string& label = labels[i][d];
      const int64_t size = operands[i].shape[d].size;
      if (const int64_t first = own.emplace(label, size).first->second; first != size) {
        fail("einsum: operand {} repeats '{}' with sizes {} and {}", i, label, first, size);
      }
      int64_t& extent = extents.emplace(label, size).first->second;
      if (extent == 1) extent = size;
      if (size != 1 && size != extent) {
        fail("einsum: {} has size {} in operand {}, but {} in an earlier one", describe(label),
             size, i, extent);
      }
    }
  }
  return extents;
}

}  // namespace

EinsumProgram from_subscripts(std::string_view subscripts, std::vector<Declaration> operands) {
  const size_t arrow = subscripts.find("->");
  const std::vector<Term> terms = parse_terms(subscripts.substr(0, arrow));
  if (terms.size() != operands.size()) {
    fail("einsum: the subscripts describe {} operand(s), but {} came", terms.size(),
         operands.size());
  }
  std::vector<Labels> labels;
  size_t most_covered = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const size_t rank = operands[i].shape.size();
    const size_t letters = terms[i].letters.size();
    if (terms[i].ellipsis ? letters > rank : letters != rank) {
      fail("einsum: operand {} has {} dimension(s), but the subscripts give it {}", i, rank,
           letters);
    }
    labels.push_back(terms[i].labels(rank - letters));
    most_covered = std::max(most_covered, rank - letters);
  }
  const std::map<std::string, int64_t> extents = broadcast_extents(labels, operands);

  const Term result = arrow == std::string_view::npos ? implicit_result(terms)
                                                      : parse_term(subscripts.substr(arrow + 2));
  if (most_covered > 0 && !result.ellipsis) {
    fail("einsum: '...' covers dimensions of the operands, so the output needs it too");
  }
  for (const char letter : result.letters) {
    if (!extents.contains({letter})) fail("einsum: the output's '{}' is in no operand", letter);
    if (std::ranges::count(result.letters, letter) > 1) {
      fail("einsum: the output repeats '{}'", letter);
    }
  }
  const Labels kept = result.labels(most_covered);

  const ir::Type type = result_type(operands);
  const bool only_moves = operands.size() == 1 && kept.size() == extents.size();
  const ir::Type working = only_moves ? type : working_type(type);
  std::vector<std::string> factors;
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i].name = fmt::format("operand{}", i);
    for (size_t d = 0; d < labels[i].size(); ++d) {
      if (operands[i].shape[d].size != extents.at(labels[i][d])) labels[i][d] = "0";
    }
    factors.push_back(fmt::format("{}[{}].cast(`{}`)", operands[i].name, fmt::join(labels[i], ", "),
                                  to_string(working)));
  }
  const std::string axes = fmt::format("{}", fmt::join(kept, ", "));
  std::string text = fmt::format("{}[{}] +=! {}", working == type ? "result" : "wide", axes,
                                 fmt::join(factors, " * "));
  if (working != type) {
    text += fmt::format("\nresult[{0}] = wide[{0}].cast(`{1}`)", axes, to_string(type));
  }
  return {.text = std::move(text), .inputs = std::move(operands)};
}

}  // namespace einforge::frontend
