# The main suite's programs, at sizes that fill a large GPU.
version: 1
include: programs.yaml
cases:
  - {name: gemm_float32, program: gemm, m: 4096, n: 4096, k: 4096}
  - {name: gemm_float16, program: gemm, m: 4096, n: 4096, k: 4096, dtype: float16}
  - {name: linear_bfloat16, program: linear, m: 4096, n: 11008, k: 4096, dtype: bfloat16}
  - {name: linear_batch64, program: linear, m: 64, n: 8192, k: 8192, dtype: float16}
  - {program: gemm_int8, m: 4096, n: 4096, k: 4096}
  - {name: gemm_prime, program: gemm, m: 2039, n: 2053, k: 2063}
  - {program: linear_gelu, m: 4096, n: 3072, k: 768}
  - {name: linear_decode, program: linear, m: 1, n: 8192, k: 8192}
  - {name: linear_batch8, program: linear, m: 8, n: 8192, k: 8192}
  - {program: batched_scores, batch: 96, tokens: 512, d: 64}
  - {name: conv_3x3, program: conv_relu, c: 128, f: 128, size: 224, k: 3}
  - {program: depthwise, c: 576, size: 224, k: 3}
  - {program: max_pool, c: 1024, size: 225}
  - {program: softmax, rows: 32768, cols: 1000}
  - {program: layer_norm, rows: 32768, cols: 768}
  - {program: add_rms_norm, rows: 8192, cols: 4096}
  - {program: column_sum, rows: 65536, cols: 1024}
  - {program: squared_error, n: 67108864}
  - {program: swiglu, rows: 4096, cols: 11008}
  - {program: transpose, rows: 6144, cols: 8192}
  - {program: embedding_bag, words: 500000, d: 128, bags: 16384, length: 40}
  - {program: attention, heads: 32, queries: 2048, keys: 2048, d: 64}
  - {program: min_plus, n: 1024}
  - {program: blur, rows: 4320, cols: 7680}
