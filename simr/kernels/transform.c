/* The Fourier transform of the spectral layer and its adjoint. Each lane holds another channel.
 *
 * A field is (batch, n, n, channel), in float32 or bfloat16. Its modes are float32,
 * (ky = 0 ... top, kx = -top ... top, batch, real or imaginary, channel). Two rows travel as one
 * complex row, and only the columns kx = 0 ... top are transformed along y.
 */
#include <stdint.h>
#include <sys/mman.h>

#include "fft.h"

typedef float loose __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t brief __attribute__((vector_size(2 * LANES), aligned(2)));
typedef struct { int batch, blocks, n, top, bfloat16; const float *twiddles; pair *line, *sheet; } plan;

static inline real get(const plan *p, const void *field, size_t i) {
  if (!p->bfloat16) return ((const loose *)field)[i];
  return (real)(__builtin_convertvector(((const brief *)field)[i], bits) << 16);
}
static inline void put(const plan *p, void *field, size_t i, real value) {
  bits b = (bits)value, rounded = (b + 0x7fff + (b >> 16 & 1)) >> 16;
  if (p->bfloat16) ((brief *)field)[i] = __builtin_convertvector(rounded, brief);
  else ((loose *)field)[i] = value;
}
static inline size_t point(const plan *p, int sample, int y, int x, int block) {
  return (((size_t)sample * p->n + y) * p->n + x) * p->blocks + block;
}
static inline size_t mode(const plan *p, int sample, int ky, int kx, int block) {
  return ((size_t)(ky * (2 * p->top + 1) + kx + p->top) * p->batch + sample) * 2 * p->blocks + block;
}
/* Padding keeps a row of the sheet off a single cache set. */
static inline pair *column(const plan *p, int kx, int block) {
  return p->sheet + (size_t)(kx * p->blocks + block) * (p->n + 1);
}

/* The sum of field * exp(-ikx) over the grid. */
static void analyse(const plan *p, const void *field, loose *modes, int sample) {
  int n = p->n;
  for (int y = 0; y < n; y += 2)
    for (int block = 0; block < p->blocks; block++) {
      for (int x = 0; x < n; x++)
        p->line[x] = (pair){get(p, field, point(p, sample, y, x, block)),
                            get(p, field, point(p, sample, y + 1, x, block))};
      fft(p->line, n, p->twiddles, -1);
      for (int kx = 0; kx <= p->top; kx++) {
        pair here = p->line[kx], mirror = conjugate(p->line[kx ? n - kx : 0]);
        column(p, kx, block)[y] = scaled(add(here, mirror), 0.5f);
        column(p, kx, block)[y + 1] = times_i(sub(here, mirror), -0.5f);
      }
    }
  for (int kx = 0; kx <= p->top; kx++)
    for (int block = 0; block < p->blocks; block++) {
      pair *c = column(p, kx, block);
      fft(c, n, p->twiddles, -1);
      for (int ky = 0; ky <= p->top; ky++) {
        loose *here = modes + mode(p, sample, ky, kx, block);
        loose *mirror = modes + mode(p, sample, ky, -kx, block);
        mirror[0] = c[ky ? n - ky : 0].re, mirror[p->blocks] = -c[ky ? n - ky : 0].im;
        here[0] = c[ky].re, here[p->blocks] = c[ky].im;
      }
    }
}

/* The real part of the sum of modes * exp(ikx). */
static void synthesize(const plan *p, void *field, const loose *modes, int sample) {
  int n = p->n;
  for (int kx = 0; kx <= p->top; kx++)
    for (int block = 0; block < p->blocks; block++) {
      pair *c = memset(column(p, kx, block), 0, n * sizeof(pair));
      for (int ky = 0; ky <= p->top; ky++) {
        const loose *here = modes + mode(p, sample, ky, kx, block);
        const loose *mirror = modes + mode(p, sample, ky, -kx, block);
        pair *opposite = c + (ky ? n - ky : 0);
        c[ky] = scaled((pair){here[0], here[p->blocks]}, 0.5f);
        *opposite = add(*opposite, scaled((pair){mirror[0], -mirror[p->blocks]}, 0.5f));
      }
      fft(c, n, p->twiddles, 1);
    }
  for (int y = 0; y < n; y += 2)
    for (int block = 0; block < p->blocks; block++) {
      memset(p->line + p->top + 1, 0, (n - 2 * p->top - 1) * sizeof(pair));
      for (int kx = 0; kx <= p->top; kx++) {
        pair upper = column(p, kx, block)[y], lower = column(p, kx, block)[y + 1];
        p->line[kx ? n - kx : 0] = add(conjugate(upper), times_i(conjugate(lower), 1));
        p->line[kx] = add(upper, times_i(lower, 1));
      }
      fft(p->line, n, p->twiddles, 1);
      for (int x = 0; x < n; x++) {
        put(p, field, point(p, sample, y, x, block), p->line[x].re);
        put(p, field, point(p, sample, y + 1, x, block), p->line[x].im);
      }
    }
}

/* Touching a fresh result in small pages takes longer than computing it. */
static void prefer_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  size_t page = 1 << 21, skipped = -(uintptr_t)start % page;
  if (bytes > 2 * page) madvise((char *)start + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#endif
}

/* Fill the modes from the field or, if `adjoint`, the field from the modes.
 * Returns nonzero if memory ran out. */
int convert(void *field, float *modes, int adjoint, int bfloat16, int batch, int n, int channels,
            int top, int threads) {
  int failed = 0;
  float twiddles[2 * n];
  fill_twiddles(twiddles, n);
  size_t signals = (size_t)batch * channels;
  if (adjoint) prefer_huge_pages(field, signals * n * n * (bfloat16 ? 2 : 4));
  else prefer_huge_pages(modes, signals * (top + 1) * (2 * top + 1) * 8);
#pragma omp parallel for num_threads(threads) reduction(| : failed)
  for (int sample = 0; sample < batch; sample++) {
    pair *memory = scratch(n + (size_t)(top + 1) * (channels / LANES) * (n + 1));
    if (!memory) { failed = 1; continue; }
    plan p = {batch, channels / LANES, n, top, bfloat16, twiddles, memory, memory + n};
    if (adjoint) synthesize(&p, field, (loose *)modes, sample);
    else analyse(&p, field, (loose *)modes, sample);
  }
  return failed;
}
