# The main suite: common layers of networks, whole blocks, and a few programs that no library has.
version: 1
include: programs.yaml
cases:
  - {name: gemm_64, program: gemm, m: 64, n: 64, k: 64}
  - {name: gemm_512, program: gemm, m: 512, n: 512, k: 512}
  - {name: gemm_2048, program: gemm, m: 2048, n: 2048, k: 2048}
  - {name: gemm_prime, program: gemm, m: 257, n: 383, k: 509}
  - {program: gemm_int8, m: 128, n: 1024, k: 1024}
  - {program: linear_gelu, m: 128, n: 3072, k: 768}
  - {name: linear_decode, program: linear, m: 1, n: 4096, k: 4096}
  - {name: linear_batch8, program: linear, m: 8, n: 2048, k: 2048}
  - {program: batched_scores, batch: 12, tokens: 128, d: 64}
  - {program: contraction, n: 24}
  - {name: conv_3x3, program: conv_relu, c: 64, f: 64, size: 56, k: 3}
  - {name: conv_stem, program: conv_relu, c: 3, f: 64, size: 224, k: 7, stride: 2}
  - {name: conv_1x1, program: conv_relu, c: 256, f: 64, size: 56, k: 1}
  - {program: conv_nhwc, c: 128, f: 256, size: 28, k: 3, stride: 2}
  - {program: depthwise, c: 144, size: 56, k: 3}
  - {program: max_pool, c: 64, size: 113}
  - {program: softmax, rows: 1024, cols: 1000}
  - {program: layer_norm, rows: 512, cols: 768}
  - {program: add_rms_norm, rows: 128, cols: 4096}
  - {program: column_sum, rows: 4096, cols: 1024}
  - {program: squared_error, n: 2097152}
  - {program: swiglu, rows: 64, cols: 11008}
  - {program: transpose, rows: 1536, cols: 2048}
  - {program: embedding_bag, words: 50000, d: 128, bags: 512, length: 40}
  - {program: attention, heads: 12, queries: 512, keys: 512, d: 64}
  - {program: min_plus, n: 256}
  - {program: blur, rows: 1080, cols: 1920}
  - {name: resnet_block, program: bottleneck, c: 256, narrow: 64, size: 56}
  - {program: transformer_layer, tokens: 128, d: 768, heads: 12, head: 64, hidden: 3072}
