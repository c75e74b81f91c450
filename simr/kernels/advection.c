/* The advection term of the vorticity equation and its adjoint. Each lane holds another field.
 *
 * Two real fields travel as one complex field, z = u + iv, and a row is multiplied out while it
 * is still in the cache. Modes are laid out as in spectral.py.
 */
#include "fft.h"

typedef struct { int n, limit, lanes; const float *twiddles; } plan;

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

static void transform_columns(const plan *p, pair *sheet, int kx, float sign) {
  fft(at(p, sheet, 0, kx), p->n, p->twiddles, sign);
  if (kx) fft(at(p, sheet, 0, -kx), p->n, p->twiddles, sign);
}

/* Fill columns +-kx with u + iv of a vorticity, or with the two stress weights of a gradient. */
static void load(const plan *p, pair *sheet, int kx, const float *modes, int gradient) {
  memset(at(p, sheet, 0, kx), 0, p->n * sizeof(pair));
  memset(at(p, sheet, 0, -kx), 0, p->n * sizeof(pair));
  size_t stride = field_size(p);
  for (int ky = -p->limit; ky <= p->limit; ky++) {
    pair m = {0};
    const float *from = modes + mode(p, ky, kx);
    for (int l = 0; l < p->lanes; l++) m.re[l] = from[l * stride], m.im[l] = from[l * stride + 1];
    float weight = gradient ? 0.5f : (kx ? 1 : 0.5f) * inverse_square(ky, kx);
    float re = weight * (gradient ? kx * kx - ky * ky : kx), im = weight * (gradient ? kx * ky : ky);
    float parity = gradient ? 1 : -1;
    pair *here = at(p, sheet, ky, kx), *mirror = at(p, sheet, -ky, -kx);
    *here = add(*here, times(m, re, im));
    *mirror = add(*mirror, times(conjugate(m), parity * re, parity * im));
  }
  transform_columns(p, sheet, kx, 1);
}

static void row_to_grid(const plan *p, pair *sheet, int y, pair *line) {
  memset(line + p->limit + 1, 0, (p->n - 2 * p->limit - 1) * sizeof(pair));
  for (int kx = -p->limit; kx <= p->limit; kx++) line[kx < 0 ? kx + p->n : kx] = *at(p, sheet, y, kx);
  fft(line, p->n, p->twiddles, 1);
}

/* Turn a row of the sheet z into z^2 or, given the sheet of a gradient, into its pull-back. */
static void multiply(const plan *p, pair *z, pair *gradient, int y) {
  pair line[p->n], other[p->n];
  row_to_grid(p, z, y, line);
  if (gradient) row_to_grid(p, gradient, y, other);
  for (int x = 0; x < p->n; x++) {
    real u = line[x].re, v = line[x].im;
    if (gradient) {
      real a = other[x].re, b = 2 * other[x].im;
      line[x] = (pair){a * v - b * u, a * u + b * v};
    } else
      line[x] = (pair){u * u - v * v, 2 * u * v};
  }
  fft(line, p->n, p->twiddles, -1);
  for (int kx = -p->limit; kx <= p->limit; kx++) *at(p, z, y, kx) = line[kx < 0 ? kx + p->n : kx];
}

/* Separate the two real fields in columns +-kx again, and take their derivatives. */
static void store(const plan *p, pair *sheet, int kx, float *modes, int gradient) {
  transform_columns(p, sheet, kx, -1);
  size_t stride = field_size(p);
  float scale = 0.5f / p->n / p->n;
  for (int ky = -p->limit; ky <= p->limit; ky++) {
    pair here = *at(p, sheet, ky, kx), mirror = conjugate(*at(p, sheet, -ky, -kx));
    pair first = scaled(add(here, mirror), scale), second = times_i(sub(here, mirror), -scale);
    pair m = gradient
      ? times_i(sub(scaled(second, kx), scaled(first, ky)), (kx ? 2 : 1) * inverse_square(ky, kx))
      : sub(scaled(second, 0.5f * (kx * kx - ky * ky)), scaled(first, kx * ky));
    float *to = modes + mode(p, ky, kx);
    for (int l = 0; l < p->lanes; l++) to[l * stride] = m.re[l], to[l * stride + 1] = m.im[l];
  }
}

static void advect_block(const plan *p, pair *z, const float *omega, const float *gradient, float *out) {
  pair *weights = gradient ? z + sheet_size(p) : NULL;
  for (int kx = 0; kx <= p->limit; kx++) {
    load(p, z, kx, omega, 0);
    if (gradient) load(p, weights, kx, gradient, 1);
  }
  for (int y = 0; y < p->n; y++) multiply(p, z, weights, y);
  for (int kx = 0; kx <= p->limit; kx++) store(p, z, kx, out, gradient != NULL);
}

/* out = -u.grad(omega) or, if gradient is not NULL, its vector-Jacobian product.
 * Returns nonzero if memory ran out. */
int advect(const float *omega, const float *gradient, float *out, int count, int limit, int n,
           int threads) {
  int failed = 0;
  float twiddles[2 * n];
  fill_twiddles(twiddles, n);
#pragma omp parallel for num_threads(threads) if (count > LANES) reduction(| : failed)
  for (int first = 0; first < count; first += LANES) {
    plan p = {n, limit, count - first < LANES ? count - first : LANES, twiddles};
    size_t start = first * field_size(&p);
    pair *memory = scratch(2 * sheet_size(&p));
    if (memory) advect_block(&p, memory, omega + start, gradient ? gradient + start : NULL, out + start);
    else failed = 1;
  }
  return failed;
}
