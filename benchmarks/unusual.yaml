# Kinds of program that the other suites lack, from signals, images, physics and statistics.
version: 1
programs:
  fir:
    text: y[C, T] +=! x[C, T + K] * w[K] where T in $n - $k + 1
    inputs: {x: "float32[$c, $n]"}
    constants: {w: "float32[$k]"}

  gravity:
    text: |
      r[I, J] +=! (x[I, D] - x[J, D]) * (x[I, D] - x[J, D])
      s[I, J] = rsqrt(r[I, J] + 0.01)
      y[I, D] +=! (x[J, D] - x[I, D]) * (s[I, J] * s[I, J] * s[I, J] * m[J])
    inputs: {x: "float32[$n, 3]", m: "float32[$n]"}

  tone_curve:
    text: y[R, C] = curve[x[R, C].cast(`int32`)]
    inputs: {x: "uint8[$rows, $cols]", curve: "float32[256]"}

  small_products:
    text: y[B, I, J] +=! a[B, I, K] * b[B, K, J]
    inputs: {a: "float32[$batch, $n, $n]", b: "float32[$batch, $n, $n]"}

  covariance:
    text: |
      s[D] +=! x[N, D]
      c[N, D] = x[N, D] - s[D] / $n.0
      y[D, E] +=! c[N, D] * c[N, E]
    inputs: {x: "float32[$n, $d]"}

  bilinear_form:
    text: y[B, O] +=! a[B, I] * w[O, I, J] * b[B, J]
    inputs: {a: "float32[$batch, $n]", b: "float32[$batch, $n]"}
    constants: {w: "float32[$outputs, $n, $n]"}

  kronecker:
    text: y[R, C] = a[R // $p, C // $q] * b[R % $p, C % $q] where R in $m * $p, C in $n * $q
    inputs: {a: "float32[$m, $n]", b: "float32[$p, $q]"}

  pixel_shuffle:
    text: >-
      y[C, H, W] = x[C * $r * $r + H % $r * $r + W % $r, H // $r, W // $r]
      where C in $planes // $r // $r, H in $size * $r, W in $size * $r
    inputs: {x: "float32[$planes, $size, $size]"}

  grey:
    text: >-
      y[H, W] = ((x[H, W, 0].cast(`int32`) * 77 + x[H, W, 1].cast(`int32`) * 150
      + x[H, W, 2].cast(`int32`) * 29) >> 8).cast(`uint8`)
    inputs: {x: "uint8[$rows, $cols, 3]"}

  sobel:
    text: |
      s[R, C] = x[R, C] + 2.0 * x[R + 1, C] + x[R + 2, C] where R in $rows - 2
      d[R, C] = x[R + 2, C] - x[R, C] where R in $rows - 2
      u[R, C] = s[R, C + 2] - s[R, C] where C in $cols - 2
      v[R, C] = d[R, C] + 2.0 * d[R, C + 1] + d[R, C + 2] where C in $cols - 2
      y[R, C] = sqrt(u[R, C] * u[R, C] + v[R, C] * v[R, C])
    inputs: {x: "float32[$rows, $cols]"}

  integral_image:
    text: t[R, C] = cumsum(x[R, C], C); y[R, C] = cumsum(t[R, C], R)
    inputs: {x: "float32[$rows, $cols]"}

  cost_volume:
    text: y[S, H, W] +=! a[C, H, W] * b[C, H, W + S] where S in $shifts
    inputs: {a: "float32[$c, $rows, $cols]", b: "float32[$c, $rows, $wider]"}

  box_overlap:
    text: |
      w[I, J] = max(min(a[I, 0] + a[I, 2], b[J, 0] + b[J, 2]) - max(a[I, 0], b[J, 0]), 0.0)
      h[I, J] = max(min(a[I, 1] + a[I, 3], b[J, 1] + b[J, 3]) - max(a[I, 1], b[J, 1]), 0.0)
      y[I, J] = w[I, J] * h[I, J] / (a[I, 2] * a[I, 3] + b[J, 2] * b[J, 3] - w[I, J] * h[I, J])
    inputs: {a: "float32[$m, 4]", b: "float32[$n, 4]"}
    values: {a: [0.1, 1], b: [0.1, 1]}

  sparse_rows:
    text: y[R] +=! v[R, K] * x[ids[R, K]]
    inputs: {v: "float32[$n, $k]", ids: "int32[$n, $k]", x: "float32[$n]"}

  cross_entropy:
    text: |
      m[B] >=! x[B, V]
      z[B] +=! exp(x[B, V] - m[B])
      y[] +=! log(z[B]) + m[B] - x[B, ids[B]]
    inputs: {x: "float32[$batch, $words]", ids: "int64[$batch]"}

  group_norm_nhwc:
    text: |
      s[N, G] +=! x[N, P, G, C]
      d[N, P, G, C] = x[N, P, G, C] - s[N, G] / ($pixels.0 * $c)
      v[N, G] +=! d[N, P, G, C] * d[N, P, G, C]
      y[N, P, G, C] = d[N, P, G, C] * rsqrt(v[N, G] / ($pixels.0 * $c) + 1e-5)
    inputs: {x: "float32[$batch, $pixels, $groups, $c]"}

  complex_product:
    text: >-
      y[I, P] = a[I, 0] * b[I, 0] - a[I, 1] * b[I, 1] if P == 0
      else a[I, 0] * b[I, 1] + a[I, 1] * b[I, 0] where P in 2
    inputs: {a: "float32[$n, 2]", b: "float32[$n, 2]"}

  polynomial:
    text: y[I] +=! c[K] * cos(x[I] * K)
    inputs: {x: "float32[$n]", c: "float32[$terms]"}

  transposed_gemv:
    text: t[M] +=! a[M, N] * x[N]; y[N] +=! a[M, N] * t[M]
    inputs: {a: "float32[$m, $n]", x: "float32[$n]"}

  tensor_times_factors:
    text: y[I, R] +=! x[I, J, K] * b[J, R] * c[K, R]
    inputs: {x: "float32[$i, $j, $k]", b: "float32[$j, $r]", c: "float32[$k, $r]"}

cases:
  - {program: fir, c: 6, n: 48011, k: 63}
  - {program: gravity, n: 1531}
  - {program: tone_curve, rows: 1003, cols: 1499}
  - {program: small_products, batch: 50021, n: 3}
  - {program: covariance, n: 20011, d: 53}
  - {program: bilinear_form, batch: 97, n: 61, outputs: 43}
  - {program: kronecker, m: 47, n: 59, p: 19, q: 23}
  - {program: pixel_shuffle, planes: 117, size: 91, r: 3}
  - {program: grey, rows: 1081, cols: 1913}
  - {program: sobel, rows: 1023, cols: 1277}
  - {program: integral_image, rows: 769, cols: 1031}
  - {program: cost_volume, c: 29, rows: 47, cols: 157, wider: 179, shifts: 23}
  - {program: box_overlap, m: 997, n: 1201}
  - {program: sparse_rows, n: 60013, k: 19}
  - {program: cross_entropy, batch: 61, words: 30011}
  - {program: group_norm_nhwc, batch: 3, pixels: 1681, groups: 32, c: 10}
  - {program: complex_product, n: 400009}
  - {program: polynomial, n: 30011, terms: 21}
  - {program: transposed_gemv, m: 3001, n: 1499}
  - {program: tensor_times_factors, i: 131, j: 113, k: 127, r: 11}
