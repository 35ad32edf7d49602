#pragma once

// What the operators on KV caches share. A cache is [pages, slots, groups, features]. Without
// "block_table" a page is one whole sequence.

#include <string>

#include "ops/definition.h"

namespace einforge::ops {

/// Checks every length and page, and then writes length[B]: the tokens of each sequence, with those
/// of "k". If a check fails, each is 0. {capacity} is the most that there can be.
void write_lengths(Definition& d);

/// Stores `key` and `value`, which are expressions in B, T, G and D, after the tokens so far.
void write_append(Definition& d, const std::string& key, const std::string& value);

/// The subscripts of a token of sequence B. `page` is the column of the block table. What that
/// holds past the sequence's end is clamped, so any position below the capacity can be read.
std::string token_at(const Definition& d, const std::string& page, const std::string& slot);

/// An element of "k" or "v", from its cache, as a float.
std::string cached(const Definition& d, const std::string& which, const std::string& token,
                   const std::string& group, const std::string& feature);

/// The parameters that say how a cache is stored.
std::vector<Parameter> storage_parameters();

}  // namespace einforge::ops
