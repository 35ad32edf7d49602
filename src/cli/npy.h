#pragma once

// NumPy's .npy format, for bool, integers and floats. bfloat16 is two untyped bytes, as ml_dtypes
// saves it.

#include <filesystem>

#include "einforge/tensor.h"
#include "support/files.h"

namespace einforge::cli {

/// Dense and in this machine's byte order, however the file has it. A refusal names the file.
Tensor read_npy(const std::filesystem::path& path);

/// `tensor` is dense.
void write_npy(AtomicFile& file, const DLTensor& tensor);

}  // namespace einforge::cli
