/* A complex FFT of 2^p or 3 * 2^p points, for 16 signals at a time.
 *
 * Each SIMD lane holds another signal, so it needs no shuffles.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LANES 16
typedef float real __attribute__((vector_size(4 * LANES)));
typedef struct { real re, im; } pair;

static inline pair add(pair a, pair b) { return (pair){a.re + b.re, a.im + b.im}; }
static inline pair sub(pair a, pair b) { return (pair){a.re - b.re, a.im - b.im}; }
static inline pair conjugate(pair a) { return (pair){a.re, -a.im}; }
static inline pair scaled(pair a, float s) { return (pair){a.re * s, a.im * s}; }
static inline pair times_i(pair a, float s) { return (pair){a.im * -s, a.re * s}; }
static inline pair times(pair a, float re, float im) {
  return (pair){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* Stockham FFT of x in place, with exp(sign * ikx) and no scaling. */
static void fft(pair *x, int size, const float *twiddles, float sign) {
  pair spare[size], *from = x, *to = spare;
  const float *cosines = twiddles, *sines = twiddles + size;
  int n = size, s = 1;
  for (; n % 4 == 0 || n == 6; n /= n == 6 ? 2 : 4) {
    int m = n == 6 ? 3 : n / 4;
    for (int j = 0; j < m; j++) {
      float c1 = cosines[j * s], s1 = sign * sines[j * s];
      float c2 = cosines[2 * j * s], s2 = sign * sines[2 * j * s];
      float c3 = cosines[3 * j * s % size], s3 = sign * sines[3 * j * s % size];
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

static void fill_twiddles(float *twiddles, int n) {
  for (int j = 0; j < n; j++) twiddles[j] = cos(2 * M_PI * j / n), twiddles[n + j] = sin(2 * M_PI * j / n);
}

/* This thread's scratch space, or NULL. It is kept: fresh pages cost more than the FFTs. */
static pair *scratch(size_t needed) {
  static _Thread_local pair *memory;
  static _Thread_local size_t held;
  if (held < needed) {
    free(memory);
    memory = aligned_alloc(sizeof(pair), needed * sizeof(pair));
    held = memory ? needed : 0;
  }
  return memory;
}
