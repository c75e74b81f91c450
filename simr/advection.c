/* The advection term of the vorticity equation and its adjoint, for 16 fields at a time.
 *
 * Each SIMD lane holds another field, so an FFT needs no shuffles. Two real fields travel as one
 * complex field, z = u + iv, and a row is multiplied out while it is still in the cache.
 * Modes are laid out as in spectral.py. The grid size n is 2^p or 3 * 2^p.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LANES 16
typedef float real __attribute__((vector_size(4 * LANES)));
typedef struct { real re, im; } pair;
typedef struct { int n, limit; float *cos, *sin; pair *line, *other, *spare; } plan;

static inline pair add(pair a, pair b) { return (pair){a.re + b.re, a.im + b.im}; }
static inline pair sub(pair a, pair b) { return (pair){a.re - b.re, a.im - b.im}; }
static inline pair conjugate(pair a) { return (pair){a.re, -a.im}; }
static inline pair scaled(pair a, float s) { return (pair){a.re * s, a.im * s}; }
static inline pair times_i(pair a, float s) { return (pair){a.im * -s, a.re * s}; }
static inline pair times(pair a, float re, float im) {
  return (pair){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* Stockham FFT of x in place, with exp(sign * ikx) and no scaling. */
static void fft(const plan *p, pair *x, float sign) {
  pair *from = x, *to = p->spare;
  int n = p->n, s = 1;
  for (; n % 4 == 0 || n == 6; n /= n == 6 ? 2 : 4) {
    int m = n == 6 ? 3 : n / 4;
    for (int j = 0; j < m; j++) {
      float c1 = p->cos[j * s], s1 = sign * p->sin[j * s];
      float c2 = p->cos[2 * j * s], s2 = sign * p->sin[2 * j * s];
      float c3 = p->cos[3 * j * s % p->n], s3 = sign * p->sin[3 * j * s % p->n];
      for (int q = 0; q < s; q++) {
        pair *in = from + q + s * j, a = in[0], b = in[s * m];
        if (n == 6) {
          to[q + s * 2 * j] = add(a, b);
          to[q + s * (2 * j + 1)] = times(sub(a, b), c1, s1);
          continue;
        }
        pair c = in[2 * s * m], d = in[3 * s * m], *out = to + q + s * 4 * j;
        pair even = add(a, c), odd = add(b, d), low = sub(a, c), high = times_i(sub(b, d), sign);
        out[0] = add(even, odd);
        out[s] = times(add(low, high), c1, s1);
        out[2 * s] = times(sub(even, odd), c2, s2);
        out[3 * s] = times(sub(low, high), c3, s3);
      }
    }
    s *= n == 6 ? 2 : 4;
    pair *swap = from; from = to; to = swap;
  }
  for (int q = 0; q < s; q++) { /* The last pass, of radix 1, 2 or 3, lands in x. */
    pair a = from[q];
    if (n == 1) x[q] = a;
    if (n == 2) { pair b = from[q + s]; x[q] = add(a, b); x[q + s] = sub(a, b); }
    if (n == 3) {
      pair sum = add(from[q + s], from[q + 2 * s]), middle = sub(a, scaled(sum, 0.5f));
      pair turn = times_i(sub(from[q + s], from[q + 2 * s]), sign * 0.86602540378f);
      x[q] = add(a, sum); x[q + s] = add(middle, turn); x[q + 2 * s] = sub(middle, turn);
    }
  }
}

/* A sheet holds the columns kx = -limit ... limit. Padding keeps a row off a single cache set. */
static inline pair *at(const plan *p, pair *sheet, int ky, int kx) {
  return sheet + (size_t)(kx + p->limit) * (p->n + 1) + (ky < 0 ? ky + p->n : ky);
}
static inline size_t mode(const plan *p, int ky, int kx) {
  return 2 * ((size_t)(ky < 0 ? ky + 2 * p->limit + 1 : ky) * (p->limit + 1) + kx);
}
static inline size_t field_size(const plan *p) { return mode(p, -1, p->limit + 1); }
static inline size_t sheet_size(const plan *p) { return (size_t)(2 * p->limit + 1) * (p->n + 1); }
static inline float inverse_square(int ky, int kx) { return ky || kx ? 1.f / (ky * ky + kx * kx) : 0; }

/* Fill a sheet with u + iv of a vorticity, or with the two stress weights of a gradient. */
static void load(const plan *p, pair *sheet, const float *modes, int lanes, int gradient) {
  memset(sheet, 0, sheet_size(p) * sizeof(pair));
  size_t stride = field_size(p);
  for (int ky = -p->limit; ky <= p->limit; ky++)
    for (int kx = 0; kx <= p->limit; kx++) {
      pair m = {0};
      const float *from = modes + mode(p, ky, kx);
      for (int l = 0; l < lanes; l++) m.re[l] = from[l * stride], m.im[l] = from[l * stride + 1];
      float weight = gradient ? 0.5f : (kx ? 1 : 0.5f) * inverse_square(ky, kx);
      float re = weight * (gradient ? kx * kx - ky * ky : kx), im = weight * (gradient ? kx * ky : ky);
      float parity = gradient ? 1 : -1;
      pair *here = at(p, sheet, ky, kx), *mirror = at(p, sheet, -ky, -kx);
      *here = add(*here, times(m, re, im));
      *mirror = add(*mirror, times(conjugate(m), parity * re, parity * im));
    }
  for (int kx = -p->limit; kx <= p->limit; kx++) fft(p, at(p, sheet, 0, kx), 1);
}

static void row_to_grid(const plan *p, pair *sheet, int y, pair *line) {
  memset(line + p->limit + 1, 0, (p->n - 2 * p->limit - 1) * sizeof(pair));
  for (int kx = -p->limit; kx <= p->limit; kx++) line[kx < 0 ? kx + p->n : kx] = *at(p, sheet, y, kx);
  fft(p, line, 1);
}

/* Turn the sheet z into the modes of z^2 or, given the sheet of a gradient, of its pull-back. */
static void multiply(const plan *p, pair *z, pair *gradient) {
  for (int y = 0; y < p->n; y++) {
    row_to_grid(p, z, y, p->line);
    if (gradient) row_to_grid(p, gradient, y, p->other);
    for (int x = 0; x < p->n; x++) {
      real u = p->line[x].re, v = p->line[x].im;
      if (gradient) {
        real a = p->other[x].re, b = 2 * p->other[x].im;
        p->line[x] = (pair){a * v - b * u, a * u + b * v};
      } else
        p->line[x] = (pair){u * u - v * v, 2 * u * v};
    }
    fft(p, p->line, -1);
    for (int kx = -p->limit; kx <= p->limit; kx++) *at(p, z, y, kx) = p->line[kx < 0 ? kx + p->n : kx];
  }
  for (int kx = -p->limit; kx <= p->limit; kx++) fft(p, at(p, z, 0, kx), -1);
}

/* Separate the two real fields again, and take their derivatives. */
static void store(const plan *p, pair *sheet, float *modes, int lanes, int gradient) {
  size_t stride = field_size(p);
  float scale = 0.5f / p->n / p->n;
  for (int ky = -p->limit; ky <= p->limit; ky++)
    for (int kx = 0; kx <= p->limit; kx++) {
      pair here = *at(p, sheet, ky, kx), mirror = conjugate(*at(p, sheet, -ky, -kx));
      pair first = scaled(add(here, mirror), scale), second = times_i(sub(here, mirror), -scale);
      pair m = gradient
        ? times_i(sub(scaled(second, kx), scaled(first, ky)), (kx ? 2 : 1) * inverse_square(ky, kx))
        : sub(scaled(second, 0.5f * (kx * kx - ky * ky)), scaled(first, kx * ky));
      float *to = modes + mode(p, ky, kx);
      for (int l = 0; l < lanes; l++) to[l * stride] = m.re[l], to[l * stride + 1] = m.im[l];
    }
}

/* out = -u.grad(omega) or, if gradient is not NULL, its vector-Jacobian product.
 * Returns nonzero if memory ran out. */
int advect(const float *omega, const float *gradient, float *out, long count, int limit, int n,
           int threads) {
  int failed = 0;
  float cosines[n], sines[n];
  for (int j = 0; j < n; j++) cosines[j] = cos(2 * M_PI * j / n), sines[j] = sin(2 * M_PI * j / n);
#pragma omp parallel for num_threads(threads) if (count > LANES) reduction(| : failed)
  for (long first = 0; first < count; first += LANES) {
    static _Thread_local pair *memory; /* Kept between calls: fresh pages cost more than the FFTs. */
    static _Thread_local size_t held;
    plan p = {n, limit, cosines, sines, NULL, NULL, NULL};
    size_t needed = 2 * sheet_size(&p) + 3 * n, start = first * field_size(&p);
    if (held < needed) {
      free(memory);
      memory = aligned_alloc(sizeof(pair), needed * sizeof(pair));
      held = memory ? needed : 0;
    }
    if (!memory) { failed = 1; continue; }
    p.line = memory, p.other = memory + n, p.spare = memory + 2 * n;
    pair *z = memory + 3 * n, *weights = gradient ? z + sheet_size(&p) : NULL;
    int lanes = count - first < LANES ? count - first : LANES;
    load(&p, z, omega + start, lanes, 0);
    if (gradient) load(&p, weights, gradient + start, lanes, 1);
    multiply(&p, z, weights);
    store(&p, z, out + start, lanes, gradient != NULL);
  }
  return failed;
}
