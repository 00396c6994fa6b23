/* The couplings of engine.examples and by_hand.py in scalar C. Each function returns the sum of `count` meeting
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

/* Unbiased estimates with a lag of 1. Each function writes the sum over its runs to `total`, and
   returns their steps, a coupled one counting twice. */

typedef void Step(double *x, Rng *r, double *spare);
typedef void Coupled(double *x, double *y, Rng *r, double *spare);

TEMPLATE int64_t unbiased(Step *step, Coupled *coupled, int64_t d, double start, int64_t k,
                          int64_t m, double *total, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    double x[d], y[d], spare = NAN;
    int64_t steps = 0;
    for (int64_t i = 0; i < d; i++) total[i] = 0;
    while (count--) {
        for (int64_t i = 0; i < d; i++) x[i] = y[i] = start;
        step(x, &rng, &spare);
        steps++;
        int apart = 1;
        for (int64_t t = 1;; t++) {
            apart = apart && differ(d, x, y);
            if (k <= t && t <= m)
                for (int64_t i = 0; i < d; i++) total[i] += x[i];
            if (apart && t > k) {
                double weight = t - k < m - k + 1 ? t - k : m - k + 1;
                for (int64_t i = 0; i < d; i++) total[i] += weight * (x[i] - y[i]);
            }
            if (!apart && t >= m) break;
            if (apart) coupled(x, y, &rng, &spare); else step(x, &rng, &spare);
            steps += 1 + apart;
        }
    }
    for (int64_t i = 0; i < d; i++) total[i] /= m - k + 1;
    return steps;
}

/* Marsaglia and Tsang's method, for a shape above 1 and a rate of 1. */
static inline double gamma_variate(double shape, Rng *r, double *spare) {
    double b = shape - 1.0 / 3, c = 1 / sqrt(9 * b);
    for (;;) {
        double z = normal(r, spare), v = 1 + c * z;
        if (v <= 0) continue;
        v = v * v * v;
        double u = uniform(r);
        if (u < 1 - 0.0331 * z * z * z * z || log(u) < z * z / 2 + b * (1 - v + log(v))) return b * v;
    }
}

static inline void gamma_pair(double shape, double a, double b, double *x, double *y, Rng *r,
                              double *spare) {
    double constant = shape * log(b / a);
    *y = *x = gamma_variate(shape, r, spare) / a;
    if (log(1 - uniform(r)) <= constant - (b - a) * *x) return;
    do *y = gamma_variate(shape, r, spare) / b;
    while (log(1 - uniform(r)) <= (b - a) * *y - constant);
}

static const double failures[] = {5, 1, 5, 14, 3, 19, 1, 1, 4, 22};
static const double times[] = {94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5};

static inline void pump_step(double *x, Rng *r, double *spare) {
    double sum = 1;
    for (int i = 0; i < 10; i++)
        sum += x[i] = gamma_variate(1.802 + failures[i], r, spare) / (x[10] + times[i]);
    x[10] = gamma_variate(18.03, r, spare) / sum;
}

static inline void pump_pair(double *x, double *y, Rng *r, double *spare) {
    double a = 1, b = 1;
    for (int i = 0; i < 10; i++) {
        gamma_pair(1.802 + failures[i], x[10] + times[i], y[10] + times[i], x + i, y + i, r, spare);
        a += x[i]; b += y[i];
    }
    gamma_pair(18.03, a, b, x + 10, y + 10, r, spare);
}

int64_t unbiased_pumps(int64_t k, int64_t m, double *total, int64_t count, uint64_t seed) {
    return unbiased(pump_step, pump_pair, 11, 1, k, m, total, count, seed);
}

static inline void line_step(double *x, Rng *r, double *spare) {
    double proposal = *x + normal(r, spare);
    accept(1, x, &proposal, log(1 - uniform(r)));
}

static inline void line_pair(double *x, double *y, Rng *r, double *spare) {
    double noise = normal(r, spare), gap = *x - *y, proposal = *x + noise;
    double mirrored = log(1 - uniform(r)) <= -noise * gap - gap * gap / 2 ? proposal : *y - noise;
    double threshold = log(1 - uniform(r));
    accept(1, x, &proposal, threshold);
    accept(1, y, &mirrored, threshold);
}

int64_t unbiased_line(int64_t k, int64_t m, double *total, int64_t count, uint64_t seed) {
    return unbiased(line_step, line_pair, 1, 1, k, m, total, count, seed);
}
