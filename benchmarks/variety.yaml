# Other shapes, dtypes and kinds of program, which keep the planner from fitting one suite.
version: 1
include: programs.yaml
cases:
  - {name: gemm_tall, program: gemm, m: 20000, n: 24, k: 96}
  - {name: gemm_deep, program: gemm, m: 32, n: 48, k: 50000}
  - {name: gemm_flat, program: gemm, m: 4, n: 3000, k: 1000}
  - {name: gemm_1000, program: gemm, m: 1000, n: 1000, k: 1000}
  - {program: gemm_transposed, m: 512, n: 512, k: 1024}
  - {name: gemv_int8, program: gemm_int8, m: 17, n: 2048, k: 2048}
  - {name: linear_batch32, program: linear, m: 32, n: 4096, k: 1024}
  - {name: linear_tall, program: linear, m: 100000, n: 5, k: 12}
  - {program: gated_mlp, m: 96, d: 576, hidden: 1536}
  - {name: conv_small_image, program: conv_relu, c: 512, f: 512, size: 7, k: 3}
  - {name: conv_batch, program: conv_relu, batch: 8, c: 32, f: 48, size: 30, k: 5}
  - {name: conv_expand, program: conv_relu, c: 64, f: 256, size: 56, k: 1}
  - {name: conv_to_rgb, program: conv_relu, c: 32, f: 3, size: 128, k: 3}
  - {name: depthwise_5x5, program: depthwise, c: 480, size: 14, k: 5}
  - {name: long_attention, program: attention, heads: 2, queries: 2048, keys: 2048, d: 64}
  - {program: causal_attention, heads: 8, tokens: 1024, d: 64}
  - {name: decode_attention, program: attention, heads: 8, queries: 1, keys: 4096, d: 128}
  - {program: nearest, points: 4096, centres: 256, d: 32}
  - {name: short_softmax, program: softmax, rows: 20000, cols: 10}
  - {name: long_softmax, program: softmax, rows: 3, cols: 200000}
  - {program: column_softmax, rows: 512, cols: 2048}
  - {name: small_layer_norm, program: layer_norm, rows: 8192, cols: 96}
  - {program: batch_norm, batch: 16, c: 64, size: 28}
  - {name: narrow_column_sum, program: column_sum, rows: 300000, cols: 7}
  - {name: odd_transpose, program: transpose, rows: 999, cols: 1001}
  - {program: upsample, c: 64, size: 56}
  - {program: channels_first, rows: 720, cols: 1280}
  - {program: argmax, rows: 64, cols: 32000}
  - {program: cumsum, rows: 512, cols: 2000}

  # Whole blocks.
  - {name: late_resnet_block, program: bottleneck, c: 1024, narrow: 256, size: 14}
  - {name: small_transformer_layer, program: transformer_layer,
     tokens: 197, d: 192, heads: 3, head: 64, hidden: 768}

  # Tiny.
  - {name: gemm_16, program: gemm, m: 16, n: 16, k: 16}
  - {name: tiny_scores, program: batched_scores, batch: 4096, tokens: 4, d: 8}
  - {name: tiny_conv, program: conv_relu, c: 8, f: 8, size: 8, k: 3}

  # Prime.
  - {name: prime_linear, program: linear, m: 13, n: 1021, k: 769}
  - {name: prime_conv, program: conv_relu, c: 37, f: 53, size: 47, k: 3}
  - {name: prime_attention, program: attention, heads: 5, queries: 211, keys: 331, d: 41}

  # Three dimensions.
  - {program: conv_3d, c: 16, f: 32, depth: 12, size: 28}
  - {program: laplacian, n: 130}
  - {program: middle_sum, a: 96, b: 200, c: 37}
  - {program: reverse_axes, a: 100, b: 60, c: 130}

  # Other dtypes.
  - {name: gemm_float64, program: gemm, m: 384, n: 384, k: 384, dtype: float64}
  - {name: softmax_float64, program: softmax, rows: 512, cols: 1000, dtype: float64}
  - {name: laplacian_float64, program: laplacian, n: 98, dtype: float64}
  - {name: gemm_float16, program: gemm, m: 256, n: 256, k: 256, dtype: float16}
  - {name: decode_float16, program: linear, m: 1, n: 4096, k: 4096, dtype: float16}
  - {name: layer_norm_float16, program: layer_norm, rows: 512, cols: 1024, dtype: float16}
  - {name: transpose_float16, program: transpose, rows: 1024, cols: 1536, dtype: float16}
  - {name: gemm_bfloat16, program: gemm, m: 512, n: 512, k: 512, dtype: bfloat16}
  - {name: linear_bfloat16, program: linear, m: 128, n: 2048, k: 1024, dtype: bfloat16}
  - {name: swiglu_bfloat16, program: swiglu, rows: 64, cols: 11008, dtype: bfloat16}
