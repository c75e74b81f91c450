/* The advection term of the vorticity equation and its adjoint. Each lane holds another field.
 *
 * Two real fields travel as one complex field, z = u + iv, and a row is multiplied out while it
 * is still in the cache. Modes are laid out as in spectral.py.
 */
#include "fft.h"

typedef struct { int n, limit; transform t; pair *line, *other; } plan;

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
  for (int kx = -p->limit; kx <= p->limit; kx++) fft(&p->t, at(p, sheet, 0, kx), 1);
}

static void row_to_grid(const plan *p, pair *sheet, int y, pair *line) {
  memset(line + p->limit + 1, 0, (p->n - 2 * p->limit - 1) * sizeof(pair));
  for (int kx = -p->limit; kx <= p->limit; kx++) line[kx < 0 ? kx + p->n : kx] = *at(p, sheet, y, kx);
  fft(&p->t, line, 1);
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
    fft(&p->t, p->line, -1);
    for (int kx = -p->limit; kx <= p->limit; kx++) *at(p, z, y, kx) = p->line[kx < 0 ? kx + p->n : kx];
  }
  for (int kx = -p->limit; kx <= p->limit; kx++) fft(&p->t, at(p, z, 0, kx), -1);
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
int advect(const float *omega, const float *gradient, float *out, int count, int limit, int n,
           int threads) {
  int failed = 0;
  float cosines[n], sines[n];
  fill_twiddles(cosines, sines, n);
#pragma omp parallel for num_threads(threads) if (count > LANES) reduction(| : failed)
  for (int first = 0; first < count; first += LANES) {
    plan p = {.n = n, .limit = limit};
    size_t start = first * field_size(&p);
    pair *memory = scratch(2 * sheet_size(&p) + 3 * n);
    if (!memory) { failed = 1; continue; }
    p.line = memory, p.other = memory + n, p.t = (transform){n, cosines, sines, memory + 2 * n};
    pair *z = memory + 3 * n, *weights = gradient ? z + sheet_size(&p) : NULL;
    int lanes = count - first < LANES ? count - first : LANES;
    load(&p, z, omega + start, lanes, 0);
    if (gradient) load(&p, weights, gradient + start, lanes, 1);
    multiply(&p, z, weights);
    store(&p, z, out + start, lanes, gradient != NULL);
  }
  return failed;
}
