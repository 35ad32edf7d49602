#pragma once

#include <array>
#include <vector>

#include "ops/schema.h"

namespace einforge::ops {

std::vector<Schema> attention_operators();
std::vector<Schema> caches_operators();
std::vector<Schema> gguf_operators();
std::vector<Schema> indexing_operators();
std::vector<Schema> linalg_operators();
std::vector<Schema> norms_operators();
std::vector<Schema> pointwise_operators();
std::vector<Schema> quantization_operators();
std::vector<Schema> selection_operators();
std::vector<Schema> shapes_operators();
std::vector<Schema> windows_operators();

inline constexpr std::array kFamilies{
    attention_operators, caches_operators, gguf_operators,      indexing_operators,
    linalg_operators,    norms_operators,  pointwise_operators, quantization_operators,
    selection_operators, shapes_operators, windows_operators};

}  // namespace einforge::ops
