/* Couplings of a CSR transition matrix in scalar C. Each returns the sum of `count` meeting times. */
#include "common.h"

typedef struct { uint64_t keep_below; int32_t to[2]; } Alias;

/* Walker's alias table for every row. */
int64_t build_alias(int64_t n, const int32_t *start, const int32_t *to, const double *p, Alias *table) {
    double *mass = malloc(n * sizeof *mass);
    int32_t *light = malloc(n * sizeof *light), *heavy = malloc(n * sizeof *heavy);
    for (int64_t row = 0; row < n; row++) {
        int32_t first = start[row], size = start[row + 1] - first, lights = 0, heavies = 0;
        for (int32_t i = 0; i < size; i++) {
            table[first + i] = (Alias){UINT64_MAX, {to[first + i], to[first + i]}};
            mass[i] = p[first + i] * size;
            if (mass[i] < 1) light[lights++] = i; else heavy[heavies++] = i;
        }
        while (lights && heavies) {
            int32_t i = light[--lights], j = heavy[heavies - 1];
            table[first + i].keep_below = mass[i] > 0 ? (uint64_t)(mass[i] * 0x1p63) << 1 : 0;
            table[first + i].to[1] = to[first + j];
            if ((mass[j] -= 1 - mass[i]) < 1) { heavies--; light[lights++] = j; }
        }
    }
    free(mass); free(light); free(heavy);
    return 0;
}

static inline int32_t successor(Rng *rng, const int32_t *start, const Alias *table, int32_t state) {
    uint64_t bits = next(rng);
    const Alias *slot = table + start[state] + below(&bits, start[state + 1] - start[state]);
    return slot->to[bits >= slot->keep_below];
}

/* A transition matrix: the copies move independently until they meet. */
int64_t finite_chain(const int32_t *start, const Alias *table, int64_t x0, int64_t y0,
                     int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int64_t total = 0;
    while (count--)
        for (int32_t x = x0, y = y0; x != y; total++) {
            x = successor(&rng, start, table, x);
            y = successor(&rng, start, table, y);
        }
    return total;
}

/* The last place in a sorted row whose entry is at most `goal`, or its first. No branches. */
#define SEARCH(row, first, size, goal) ({ \
    int32_t place = first; \
    for (int32_t left = size, half; (half = left / 2); left -= half) \
        place += row[place + half] <= goal ? half : 0; \
    place; })

TEMPLATE double chance(int dense, const int32_t *start, const int32_t *to, const double *p,
                       int32_t from, int32_t z) {
    if (dense) return p[start[from] + z];
    int32_t found = SEARCH(to, start[from], start[from + 1] - start[from], z);
    return to[found] == z ? p[found] : 0;
}

/* Y follows X with chance min(1, P(y, z) / P(x, z)), or else draws from its excess by rejection. */
TEMPLATE int64_t maximal(int dense, const int32_t *start, const int32_t *to, const double *p,
                         const Alias *table, int32_t x0, int32_t y0, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int64_t total = 0;
    while (count--)
        for (int32_t x = x0, y = y0; x != y; total++) {
            int32_t z = successor(&rng, start, table, x), w = z;
            double other = chance(dense, start, to, p, y, z);
            if (other == 0 || uniform(&rng) * chance(dense, start, to, p, x, z) >= other)
                do {
                    w = successor(&rng, start, table, y);
                    other = chance(dense, start, to, p, x, w);
                } while (other > 0 && uniform(&rng) * chance(dense, start, to, p, y, w) < other);
            x = z; y = w;
        }
    return total;
}

int64_t finite_maximal(int64_t n, const int32_t *start, const int32_t *to, const double *p,
                       const Alias *table, int64_t x0, int64_t y0, int64_t count, uint64_t seed) {
    return start[n] == n * n ? maximal(1, start, to, p, table, x0, y0, count, seed)
                             : maximal(0, start, to, p, table, x0, y0, count, seed);
}

/* One uniform for both copies. `before` holds the mass before each entry in its row, of 2^62. */
int64_t finite_monotone(const int32_t *start, const int32_t *to, const int64_t *before,
                        int64_t x0, int64_t y0, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int64_t total = 0;
    while (count--)
        for (int32_t x = x0, y = y0; x != y; total++) {
            int64_t u = next(&rng) >> 2;
            x = to[SEARCH(before, start[x], start[x + 1] - start[x], u)];
            y = to[SEARCH(before, start[y], start[y + 1] - start[y], u)];
        }
    return total;
}

/* All starts at once: x moves to the z with the least clock[z] / P(x, z). A sparse matrix draws
   only the clocks that it reads. */
int64_t finite_race(int64_t n, const int32_t *start, const int32_t *to, const double *inverse,
                    int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    int32_t *live = malloc(n * sizeof *live);
    struct { double clock; int64_t drawn, taken; } *state = calloc(n, sizeof *state);
    double *clock = malloc(n * sizeof *clock);
    int64_t total = 0, dense = start[n] == n * n;
    while (count--) {
        for (int32_t x = 0; x < n; x++) live[x] = x;
        for (int64_t lives = n, kept; lives > 1; lives = kept) {
            total++; kept = 0;
            if (dense) for (int32_t z = 0; z < n; z++) clock[z] = -log(1 - uniform(&rng));
            for (int64_t i = 0; i < lives; i++) {
                int32_t first = start[live[i]], end = start[live[i] + 1], winner = 0;
                double best = INFINITY;
                if (dense)
                    for (int32_t z = 0; z < n; z++) {
                        double score = clock[z] * inverse[first + z];
                        if (score < best) { best = score; winner = z; }
                    }
                else
                    for (int32_t e = first; e < end; e++) {
                        int32_t z = to[e];
                        if (state[z].drawn != total) {
                            state[z].drawn = total; state[z].clock = -log(1 - uniform(&rng));
                        }
                        double score = state[z].clock * inverse[e];
                        winner = score < best ? z : winner; best = score < best ? score : best;
                    }
                live[kept] = winner;
                kept += state[winner].taken != total;
                state[winner].taken = total;
            }
        }
    }
    free(live); free(state); free(clock);
    return total;
}
