# The programs that the suites share. references.py has the same name for each, in PyTorch.
# Weights are constants, which every contender may pack beforehand.
version: 1
programs:
  gemm:
    text: y[M, N] +=! a[M, K] * b[K, N]
    inputs:
      a: $dtype[$m, $k]
      b: $dtype[$k, $n]
    params: {dtype: float32}

  gemm_transposed:
    text: y[M, N] +=! a[K, M] * b[K, N]
    inputs:
      a: float32[$k, $m]
      b: float32[$k, $n]

  gemm_int8:
    text: y[M, N] +=! x[M, K].cast(`int32`) * w[K, N].cast(`int32`)
    inputs:
      x: int8[$m, $k]
    constants:
      w: int8[$k, $n]

  linear:
    text: y[M, N] +=! x[M, K] * w[N, K]
    inputs:
      x: $dtype[$m, $k]
    constants:
      w: $dtype[$n, $k]
    params: {dtype: float32}

  linear_gelu:
    text: |
      t[M, N] +=! x[M, K] * w[N, K]
      u[M, N] = t[M, N] + b[N]
      y[M, N] = 0.5 * u[M, N] * (1.0 + erf(u[M, N] * 0.70710678))
    inputs:
      x: float32[$m, $k]
    constants:
      w: float32[$n, $k]
      b: float32[$n]
    values: {w: [-0.1, 0.1]}

  gated_mlp:
    text: |
      g[M, H] +=! x[M, K] * wg[H, K]
      u[M, H] +=! x[M, K] * wu[H, K]
      h[M, H] = g[M, H] / (1.0 + exp(-g[M, H])) * u[M, H]
      y[M, N] +=! h[M, H] * wd[N, H]
    inputs:
      x: float32[$m, $d]
    constants:
      wg: float32[$hidden, $d]
      wu: float32[$hidden, $d]
      wd: float32[$d, $hidden]
    values: {wg: [-0.1, 0.1], wu: [-0.1, 0.1]}

  batched_scores:
    text: y[B, I, J] +=! q[B, I, D] * k[B, J, D]
    inputs:
      q: float32[$batch, $tokens, $d]
      k: float32[$batch, $tokens, $d]

  contraction:
    text: y[A, B, C, D] +=! s[A, E, B, F] * t[D, F, C, E]
    inputs:
      s: float32[$n, $n, $n, $n]
      t: float32[$n, $n, $n, $n]

  min_plus:
    text: y[I, J] <=! a[I, K] + b[K, J]
    inputs:
      a: float32[$n, $n]
      b: float32[$n, $n]

  nearest:
    text: |
      s[P, C] +=! (x[P, D] - c[C, D]) * (x[P, D] - c[C, D])
      y[P] <=! s[P, C]
    inputs:
      x: float32[$points, $d]
      c: float32[$centres, $d]

  conv_relu:
    text: >-
      t[N, F, H, W] +=! x[N, C, H * $stride + KH - $k // 2, W * $stride + KW - $k // 2].when(
      [0 <= H * $stride + KH - $k // 2 < $size, 0 <= W * $stride + KW - $k // 2 < $size], 0.0)
      * w[F, C, KH, KW] where H in ($size - 1) // $stride + 1, W in ($size - 1) // $stride + 1;
      y[N, F, H, W] = max(t[N, F, H, W] + b[F], 0.0)
    inputs:
      x: float32[$batch, $c, $size, $size]
    constants:
      w: float32[$f, $c, $k, $k]
      b: float32[$f]
    params: {batch: 1, stride: 1}

  conv_nhwc:
    text: >-
      y[N, H, W, F] +=! x[N, H * $stride + KH - $k // 2, W * $stride + KW - $k // 2, C].when(
      [0 <= H * $stride + KH - $k // 2 < $size, 0 <= W * $stride + KW - $k // 2 < $size], 0.0)
      * w[F, KH, KW, C] where H in ($size - 1) // $stride + 1, W in ($size - 1) // $stride + 1
    inputs:
      x: float32[1, $size, $size, $c]
    constants:
      w: float32[$f, $k, $k, $c]

  conv_3d:
    text: >-
      y[N, F, D, H, W] +=! x[N, C, D + KD - 1, H + KH - 1, W + KW - 1].when(
      [0 <= D + KD - 1 < $depth, 0 <= H + KH - 1 < $size, 0 <= W + KW - 1 < $size], 0.0)
      * w[F, C, KD, KH, KW] where D in $depth, H in $size, W in $size
    inputs:
      x: float32[1, $c, $depth, $size, $size]
    constants:
      w: float32[$f, $c, 3, 3, 3]

  depthwise:
    text: >-
      y[N, C, H, W] +=! x[N, C, H + KH - $k // 2, W + KW - $k // 2].when(
      [0 <= H + KH - $k // 2 < $size, 0 <= W + KW - $k // 2 < $size], 0.0)
      * w[C, 0, KH, KW] where H in $size, W in $size
    inputs:
      x: float32[1, $c, $size, $size]
    constants:
      w: float32[$c, 1, $k, $k]

  max_pool:
    text: >-
      y[N, C, H, W] >=! x[N, C, H * 2 + KH, W * 2 + KW]
      where H in ($size - 3) // 2 + 1, W in ($size - 3) // 2 + 1, KH in 3, KW in 3
    inputs:
      x: float32[1, $c, $size, $size]

  blur:
    text: |
      t[R, C] = (x[R, C] + x[R, C + 1] + x[R, C + 2]) / 3.0 where C in $cols - 2
      y[R, C] = (t[R, C] + t[R + 1, C] + t[R + 2, C]) / 3.0 where R in $rows - 2
    inputs:
      x: float32[$rows, $cols]

  laplacian:
    text: >-
      y[D, H, W] = x[D, H + 1, W + 1] + x[D + 2, H + 1, W + 1] + x[D + 1, H, W + 1]
      + x[D + 1, H + 2, W + 1] + x[D + 1, H + 1, W] + x[D + 1, H + 1, W + 2]
      - 6.0 * x[D + 1, H + 1, W + 1] where D in $n - 2, H in $n - 2, W in $n - 2
    inputs:
      x: $dtype[$n, $n, $n]
    params: {dtype: float32}

  softmax:
    text: |
      m[R] >=! x[R, C]
      e[R, C] = exp(x[R, C].up_cast() - m[R].up_cast())
      s[R] +=! e[R, C]
      y[R, C] = (e[R, C] / s[R]).cast(x.dtype())
    inputs:
      x: $dtype[$rows, $cols]
    values: {x: [-8, 8]}
    params: {dtype: float32}

  column_softmax:
    text: |
      m[C] >=! x[R, C]
      e[R, C] = exp(x[R, C] - m[C])
      s[C] +=! e[R, C]
      y[R, C] = e[R, C] / s[C]
    inputs:
      x: float32[$rows, $cols]

  layer_norm:
    text: |
      s[R] +=! x[R, C].up_cast()
      d[R, C] = x[R, C] - s[R] / $cols.0
      v[R] +=! d[R, C] * d[R, C]
      y[R, C] = (d[R, C] * rsqrt(v[R] / $cols.0 + 1e-5) * g[C] + b[C]).cast(x.dtype())
    inputs:
      x: $dtype[$rows, $cols]
    constants:
      g: $dtype[$cols]
      b: $dtype[$cols]
    params: {dtype: float32}

  add_rms_norm:
    text: |
      h[R, C] = x[R, C] + r[R, C]
      v[R] +=! h[R, C] * h[R, C]
      y[R, C] = h[R, C] * rsqrt(v[R] / $cols.0 + 1e-6) * g[C]
    inputs:
      x: float32[$rows, $cols]
      r: float32[$rows, $cols]
    constants:
      g: float32[$cols]

  batch_norm:
    text: |
      s[C] +=! x[N, C, H, W]
      d[N, C, H, W] = x[N, C, H, W] - s[C] / ($batch.0 * $size * $size)
      v[C] +=! d[N, C, H, W] * d[N, C, H, W]
      y[N, C, H, W] = d[N, C, H, W] * rsqrt(v[C] / ($batch.0 * $size * $size) + 1e-5)
    inputs:
      x: float32[$batch, $c, $size, $size]

  column_sum:
    text: y[C] +=! x[R, C]
    inputs:
      x: float32[$rows, $cols]

  middle_sum:
    text: y[A, C] +=! x[A, B, C]
    inputs:
      x: float32[$a, $b, $c]

  squared_error:
    text: y[] +=! (a[I] - b[I]) * (a[I] - b[I])
    inputs:
      a: float32[$n]
      b: float32[$n]

  argmax:
    text: y[R] argmax=! x[R, C]
    inputs:
      x: float32[$rows, $cols]

  cumsum:
    text: y[R, C] = cumsum(x[R, C], C)
    inputs:
      x: float32[$rows, $cols]

  swiglu:
    text: y[R, C] = (g[R, C] / (1.0 + exp(-g[R, C].up_cast())) * u[R, C]).cast(g.dtype())
    inputs:
      g: $dtype[$rows, $cols]
      u: $dtype[$rows, $cols]
    values: {g: [-4, 4]}
    params: {dtype: float32}

  transpose:
    text: y[C, R] = x[R, C]
    inputs:
      x: $dtype[$rows, $cols]
    params: {dtype: float32}

  reverse_axes:
    text: y[C, B, A] = x[A, B, C]
    inputs:
      x: float32[$a, $b, $c]

  channels_first:
    text: y[C, H, W] = x[H, W, C] * 0.5
    inputs:
      x: float32[$rows, $cols, 3]

  upsample:
    text: y[N, C, H, W] = x[N, C, H // 2, W // 2] where H in 2 * $size, W in 2 * $size
    inputs:
      x: float32[1, $c, $size, $size]

  embedding_bag:
    text: y[B, D] +=! table[ids[B, L], D]
    inputs:
      ids: int32[$bags, $length]
    constants:
      table: float32[$words, $d]

  attention:
    text: |
      s[B, H, I, J] +=! q[B, H, I, D] * k[B, H, J, D]
      m[B, H, I] >=! s[B, H, I, J]
      e[B, H, I, J] = exp((s[B, H, I, J] - m[B, H, I]) * $d ** -0.5)
      z[B, H, I] +=! e[B, H, I, J]
      o[B, H, I, D] +=! e[B, H, I, J] * v[B, H, J, D]
      y[B, H, I, D] = o[B, H, I, D] / z[B, H, I]
    inputs:
      q: float32[1, $heads, $queries, $d]
      k: float32[1, $heads, $keys, $d]
      v: float32[1, $heads, $keys, $d]
    values: {q: [-2, 2], k: [-2, 2]}

  causal_attention:
    text: |
      s[B, H, I, J] +=! q[B, H, I, D] * k[B, H, J, D]
      m[B, H, I] >=! s[B, H, I, J] where J in range(0, I + 1)
      e[B, H, I, J] = exp((s[B, H, I, J] - m[B, H, I]) * $d ** -0.5)
      z[B, H, I] +=! e[B, H, I, J] where J in range(0, I + 1)
      o[B, H, I, D] +=! e[B, H, I, J] * v[B, H, J, D] where J in range(0, I + 1)
      y[B, H, I, D] = o[B, H, I, D] / z[B, H, I]
    inputs:
      q: float32[1, $heads, $tokens, $d]
      k: float32[1, $heads, $tokens, $d]
      v: float32[1, $heads, $tokens, $d]
    values: {q: [-2, 2], k: [-2, 2]}

  # A block of ResNet-50, with each batch norm folded into its convolution.
  bottleneck:
    text: >-
      t1[N, M, H, W] +=! x[N, C, H, W] * w1[M, C, 0, 0];
      a1[N, M, H, W] = max(t1[N, M, H, W] + b1[M], 0.0);
      t2[N, F, H, W] +=! a1[N, M, H + KH - 1, W + KW - 1].when(
      [0 <= H + KH - 1 < $size, 0 <= W + KW - 1 < $size], 0.0)
      * w2[F, M, KH, KW] where H in $size, W in $size;
      a2[N, F, H, W] = max(t2[N, F, H, W] + b2[F], 0.0);
      t3[N, C, H, W] +=! a2[N, F, H, W] * w3[C, F, 0, 0];
      y[N, C, H, W] = max(t3[N, C, H, W] + b3[C] + x[N, C, H, W], 0.0)
    inputs:
      x: float32[$batch, $c, $size, $size]
    constants:
      w1: float32[$narrow, $c, 1, 1]
      b1: float32[$narrow]
      w2: float32[$narrow, $narrow, 3, 3]
      b2: float32[$narrow]
      w3: float32[$c, $narrow, 1, 1]
      b3: float32[$c]
    values: {w1: [-0.1, 0.1], w2: [-0.1, 0.1], w3: [-0.1, 0.1]}
    params: {batch: 1}

  # An encoder layer that normalises before its attention and before its MLP.
  transformer_layer:
    text: |
      s1[T] +=! x[T, D]
      d1[T, D] = x[T, D] - s1[T] / $d.0
      v1[T] +=! d1[T, D] * d1[T, D]
      n1[T, D] = d1[T, D] * rsqrt(v1[T] / $d.0 + 1e-5) * g1[D] + b1[D]

      q0[H, T, E] +=! n1[T, D] * wqkv[0, H, E, D]
      k0[H, T, E] +=! n1[T, D] * wqkv[1, H, E, D]
      v0[H, T, E] +=! n1[T, D] * wqkv[2, H, E, D]
      q[H, T, E] = q0[H, T, E] + bqkv[0, H, E]
      k[H, T, E] = k0[H, T, E] + bqkv[1, H, E]
      v[H, T, E] = v0[H, T, E] + bqkv[2, H, E]

      s[H, I, J] +=! q[H, I, E] * k[H, J, E]
      m[H, I] >=! s[H, I, J]
      e[H, I, J] = exp((s[H, I, J] - m[H, I]) * $head ** -0.5)
      z[H, I] +=! e[H, I, J]
      o[H, I, E] +=! e[H, I, J] * v[H, J, E]
      a[T, H, E] = o[H, T, E] / z[H, T]
      p[T, D] +=! a[T, H, E] * wo[D, H, E]
      r[T, D] = x[T, D] + p[T, D] + bo[D]

      s2[T] +=! r[T, D]
      d2[T, D] = r[T, D] - s2[T] / $d.0
      v2[T] +=! d2[T, D] * d2[T, D]
      n2[T, D] = d2[T, D] * rsqrt(v2[T] / $d.0 + 1e-5) * g2[D] + b2[D]

      u0[T, F] +=! n2[T, D] * wu[F, D]
      u[T, F] = u0[T, F] + bu[F]
      h[T, F] = 0.5 * u[T, F] * (1.0 + erf(u[T, F] * 0.70710678))
      f[T, D] +=! h[T, F] * wd[D, F]
      y[T, D] = r[T, D] + f[T, D] + bd[D]
    inputs:
      x: float32[$tokens, $d]
    constants:
      g1: float32[$d]
      b1: float32[$d]
      wqkv: float32[3, $heads, $head, $d]
      bqkv: float32[3, $heads, $head]
      wo: float32[$d, $heads, $head]
      bo: float32[$d]
      g2: float32[$d]
      b2: float32[$d]
      wu: float32[$hidden, $d]
      bu: float32[$hidden]
      wd: float32[$d, $hidden]
      bd: float32[$d]
    values: {wqkv: [-0.06, 0.06], wo: [-0.06, 0.06], wu: [-0.06, 0.06], wd: [-0.03, 0.03]}
