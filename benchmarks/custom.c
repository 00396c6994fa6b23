/* The couplings of engine.examples in scalar C. Each function returns the sum of `count` meeting
   times. */
#include "common.h"

static inline int64_t integers(Rng *r, uint64_t n) { return ((__uint128_t)next(r) * n) >> 64; }

/* Marsaglia's polar method, which makes two at a time. */
static inline double normal(Rng *r, double *spare) {
    double u = *spare, v, s;
    *spare = NAN;
    if (u == u) return u;
    do {
        u = 2 * uniform(r) - 1; v = 2 * uniform(r) - 1; s = u * u + v * v;
    } while (s >= 1 || s == 0);
    s = sqrt(-2 * log(s) / s);
    *spare = v * s;
    return u * s;
}

static inline int64_t around(int64_t x, int64_t n) { return x + n * (x < 0) - n * (x >= n); }

/* From 0 and n / 2. */
int64_t lazy_cycle(int64_t n, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int64_t total = 0;
    while (count--)
        for (int64_t x = 0, y = n / 2; x != y; total++) {
            int64_t move = integers(&rng, 4);
            x = around(x + (move == 0) - (move == 1), n);
            y = around(y + (move == 2) - (move == 3), n);
        }
    return total;
}

static inline void to_top(int64_t *deck, int64_t card) {
    int64_t held = card;
    do {
        int64_t lifted = *deck;
        *deck++ = held;
        held = lifted;
    } while (held != card);
}

/* From a sorted deck and its reverse. */
int64_t random_to_top(int64_t n, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int64_t *x = malloc(2 * n * sizeof *x), *y = x + n, total = 0;
    while (count--) {
        for (int64_t i = 0; i < n; i++) x[i] = y[n - 1 - i] = i;
        for (; x[n - 1] != y[n - 1] || memcmp(x, y, n * sizeof *x); total++) {
            int64_t card = integers(&rng, n);
            to_top(x, card);
            to_top(y, card);
        }
    }
    free(x);
    return total;
}

static inline void accept(int64_t d, double *x, const double *proposal, double threshold) {
    double gain = 0;
    for (int64_t i = 0; i < d; i++) gain += (x[i] * x[i] - proposal[i] * proposal[i]) / 2;
    if (threshold <= gain)
        for (int64_t i = 0; i < d; i++) x[i] = proposal[i];
}

static inline int differ(int64_t d, const double *x, const double *y) {
    for (int64_t i = 0; i < d; i++)
        if (x[i] != y[i]) return 1;
    return 0;
}

TEMPLATE int64_t reflected(int64_t d, double scale, double start, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    double x[d], y[d], proposal[d], mirrored[d], spare = NAN;
    int64_t total = 0;
    while (count--) {
        for (int64_t i = 0; i < d; i++) x[i] = start, y[i] = -start;
        for (; differ(d, x, y); total++) {
            double along = 0, square = 0;
            for (int64_t i = 0; i < d; i++) {
                double noise = normal(&rng, &spare), gap = (x[i] - y[i]) / scale;
                proposal[i] = x[i] + scale * noise;
                along += noise * gap; square += gap * gap;
            }
            int shared = log(1 - uniform(&rng)) <= -along - square / 2;
            double shift = shared ? 0 : 1 + 2 * along / square;
            for (int64_t i = 0; i < d; i++) mirrored[i] = proposal[i] + shift * (y[i] - x[i]);
            double threshold = log(1 - uniform(&rng));
            accept(d, x, proposal, threshold);
            accept(d, y, mirrored, threshold);
        }
    }
    return total;
}

/* From (start, ..., start) and its negative. One dimension is compiled on its own. */
int64_t metropolis(int64_t d, double scale, double start, int64_t count, uint64_t seed) {
    return d == 1 ? reflected(1, scale, start, count, seed)
                  : reflected(d, scale, start, count, seed);
}
