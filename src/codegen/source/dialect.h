#pragma once

// All that the printer knows of a language of the C family, as tables.
//
// Snippets are templates, filled in for a type and sometimes a second one, such as the source of a
// conversion:
//
//   $T $E $N $B   The type, its element, its lanes and its bytes.
//   $M $U $W      Its mask, its unsigned twin, and an unsigned element that no promotion changes.
//   $F            The second type.
//   $f            "f" for float32.
//   $each(TEXT)   TEXT for each lane, with the lane's number for '#', between commas.
//   $1 $2 ...     The operands, where a snippet is an expression.
//   $mm $ps $epi  On x86: the prefix for this size, and the suffix as the type and as integers.
//   $R $RI        The register's type, as the type and as integers.
//   $from $in     The suffix of the second type, and `a` in a register of at least 16 bytes.
//   $q $V         On Arm: the suffix and the register's type.

#include <span>
#include <string_view>

namespace einforge::codegen::source {

/// How an element is spelled, and how its literals are.
struct Element {
  std::string_view tag;  ///< "f32", "bf16", "i8", "u64", "bool"; "b32" for opaque bits.
  std::string_view name;
  std::string_view suffix;
  std::string_view lowest;  ///< Where no literal gives it.
  std::string_view infinity, nan;
  std::string_view declaration;  ///< Where the language lacks the name.
};

/// A function that a file defines for each type that it is used with, as NAME_f32x8.
struct Helper {
  std::string_view name;
  std::string_view result, parameters;
  std::string_view body;         ///< Compiles for any processor.
  std::string_view scalar_body;  ///< Where one lane needs another.
};

/// A faster body for a helper. The first that fits is taken.
struct Intrinsic {
  std::string_view helper;
  std::string_view features;  ///< The machine has any of these. Lists have spaces between items.
  std::string_view elements;  ///< Tags, or numbers of bits. Empty for all.
  std::string_view sizes;     ///< A vector's bytes, or "1" for a scalar.
  std::string_view body;
  std::string_view seconds;  ///< As `elements`, for the second type.
};

/// How a file finds out that its compiler may use one of a Machine's features.
struct Feature {
  std::string_view name, macro, condition, include;
};

struct Dialect {
  std::span<const Element> elements;
  std::span<const Helper> helpers;
  std::span<const Intrinsic> intrinsics;
  std::span<const Feature> features;
  /// Words that the language or its headers have taken, between spaces.
  std::string_view reserved;

  std::string_view preamble, math_header;
  std::string_view vector_type, record_type;
  std::string_view function_qualifiers, helper_qualifiers, restrict_qualifier;
  std::string_view maybe_unused, no_unrolling;
  std::string_view scalar_bitcast, vector_bitcast, shuffle, vector_literal, prefetch, unlikely;
};

const Dialect& cpp_dialect();

}  // namespace einforge::codegen::source
