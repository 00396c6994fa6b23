/* The swap and maximal couplings, flips and bounding chains of colorings in scalar C, for q up to
   1024. Each returns the sum of `count` meeting times. A set of colors takes W words. */
#include "common.h"

enum { MOST_WORDS = 16 };
enum { SWAP, MAXIMAL, FLIP };
typedef uint16_t Color;
typedef uint64_t Set[MOST_WORDS];
typedef struct { const int32_t *start, *next_to; } Graph;

#define EACH_WORD for (int k = 0; k < W; k++)
#define EACH_NEIGHBOR(v) for (int32_t e = g.start[v]; e < g.start[v + 1]; e++)
#define BY_WORDS(f, ...) (q <= 64 ? f(1, __VA_ARGS__) : q <= 128 ? f(2, __VA_ARGS__) \
                          : q <= 256 ? f(4, __VA_ARGS__) : f(MOST_WORDS, __VA_ARGS__))

TEMPLATE int has(int W, const uint64_t *set, unsigned c) { return set[W > 1 ? c / 64 : 0] >> c % 64 & 1; }

TEMPLATE void add(int W, uint64_t *set, unsigned c) { set[W > 1 ? c / 64 : 0] |= 1ull << c % 64; }

TEMPLATE int size(int W, const uint64_t *set) {
    int total = 0;
    EACH_WORD total += __builtin_popcountll(set[k]);
    return total;
}

TEMPLATE void blocked(int W, Graph g, const Color *x, const Color *y, uint64_t v, Set bx, Set by) {
    EACH_WORD bx[k] = by[k] = 0;
    EACH_NEIGHBOR(v) { add(W, bx, x[g.next_to[e]]); add(W, by, y[g.next_to[e]]); }
}

/* The color of b - a with the rank that c has in a - b, or c if there is none. */
TEMPLATE unsigned partner(int W, const Set a, const Set b, unsigned c) {
    int rank = __builtin_popcountll(a[c / 64] & ~b[c / 64] & ((1ull << c % 64) - 1));
    for (unsigned k = 0; k < c / 64; k++) rank += __builtin_popcountll(a[k] & ~b[k]);
    EACH_WORD
        for (uint64_t rest = b[k] & ~a[k]; rest; rest &= rest - 1)
            if (!rank--) return 64 * k + __builtin_ctzll(rest);
    return c;
}

/* Y's proposal when X's is c, and whether each is blocked. The sets are rarely needed. */
TEMPLATE unsigned swapped(int W, Graph g, const Color *x, const Color *y, uint64_t v, unsigned c,
                          int *x_blocked, int *y_blocked) {
    int in_x = 0, in_y = 0;
    EACH_NEIGHBOR(v) { in_x |= x[g.next_to[e]] == c; in_y |= y[g.next_to[e]] == c; }
    if ((in_x != in_y) & (x[v] == y[v])) {
        Set bx, by;
        blocked(W, g, x, y, v, bx, by);
        c = in_x ? partner(W, bx, by, c) : partner(W, by, bx, c);
        in_y = has(W, by, c);
    }
    *x_blocked = in_x; *y_blocked = in_y;
    return c;
}

TEMPLATE unsigned unblocked(int W, Rng *rng, const Set set, uint64_t q) {
    for (;;) {
        uint64_t bits = next(rng), c = below(&bits, q);
        if (!has(W, set, c)) return c;
    }
}

/* Exchange z[v] and c on v's component if it has at most `limit` vertices. Returns the change in
   the distance to `other`. */
static inline int flip(Graph g, Color *z, const Color *other, int32_t v, Color c, int limit) {
    int32_t members[6] = {v};
    int found = 1, change = 0;
    Color both = z[v] ^ c;
    if (!both) return 0;
    for (int i = 0; i < found; i++)
        EACH_NEIGHBOR(members[i]) {
            int32_t w = g.next_to[e], known = 0;
            if (z[w] != (z[members[i]] ^ both)) continue;
            for (int j = 0; j < found; j++) known |= members[j] == w;
            if (known) continue;
            if (found == limit) return 0;
            members[found++] = w;
        }
    for (int i = 0; i < found; i++) {
        int32_t w = members[i];
        change -= z[w] != other[w];
        change += (z[w] ^= both) != other[w];
    }
    return change;
}

/* One coupled update. Returns the change in distance. */
TEMPLATE int update(int W, int rule, Graph g, uint64_t n, uint64_t q, Color *x, Color *y, Rng *rng) {
    uint64_t bits = next(rng), v = below(&bits, n);
    unsigned cx, cy;
    if (rule == MAXIMAL) {
        Set bx, by;
        blocked(W, g, x, y, v, bx, by);
        int free_x = q - size(W, bx), free_y = q - size(W, by);
        cx = below(&bits, q);
        if (has(W, bx, cx)) cx = unblocked(W, rng, bx, q);
        cy = cx;
        if (has(W, by, cx) || (free_x < free_y && uniform(rng) * free_y >= free_x))
            do cy = unblocked(W, rng, by, q);
            while (!has(W, bx, cy) && (free_y >= free_x || uniform(rng) * free_x < free_y));
    } else {
        int x_blocked, y_blocked;
        cx = below(&bits, q);
        cy = swapped(W, g, x, y, v, cx, &x_blocked, &y_blocked);
        if (rule == FLIP && (x_blocked | y_blocked)) {
            /* Vigoda's p[s] / s, in 2520ths, gives the largest component that this draw flips. */
            int u = below(&bits, 2520);
            int limit = 1 + (u < 390) + (u < 140) + (u < 60) + (u < 24) + (u < 5);
            if (limit > 1) {
                int change = flip(g, x, y, v, cx, limit);
                return change + flip(g, y, x, v, cy, limit);
            }
        }
        cx ^= (cx ^ x[v]) & -x_blocked;
        cy ^= (cy ^ y[v]) & -y_blocked;
    }
    int before = x[v] != y[v];
    x[v] = cx; y[v] = cy;
    return (cx != cy) - before;
}

TEMPLATE int64_t pairs(int W, int rule, Graph g, int64_t n, int64_t q, const Color *x0,
                       const Color *y0, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    Color *x = malloc(2 * n * sizeof *x), *y = x + n;
    int64_t total = 0, apart0 = 0;
    for (int64_t v = 0; v < n; v++) apart0 += x0[v] != y0[v];
    while (count--) {
        memcpy(x, x0, n * sizeof *x); memcpy(y, y0, n * sizeof *y);
        for (int64_t apart = apart0; apart; total++) apart += update(W, rule, g, n, q, x, y, &rng);
    }
    free(x);
    return total;
}

#define PAIRS(name, rule) \
    int64_t name(int64_t n, const int32_t *start, const int32_t *next_to, int64_t q, \
                 const Color *x0, const Color *y0, int64_t count, uint64_t seed) { \
        Graph g = {start, next_to}; \
        return BY_WORDS(pairs, rule, g, n, q, x0, y0, count, seed); \
    }
PAIRS(coloring_swap, SWAP)
PAIRS(coloring_maximal, MAXIMAL)
PAIRS(coloring_flip, FLIP)

/* Huber's bounding chain; with `holds`, that of Metropolis. */
TEMPLATE int64_t bounding(int W, int holds, Graph g, uint32_t n, int64_t q, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    uint64_t *sets = malloc(n * W * sizeof *sets);
    uint8_t *several = malloc(n);
    Color order[64 * MOST_WORDS];
    Set full = {0};
    int64_t total = 0;
    for (int c = 0; c < q; c++) add(W, full, order[c] = c);
    while (count--) {
        for (int64_t v = 0; v < n; v++) EACH_WORD sets[v * W + k] = full[k];
        memset(several, 1, n);
        for (int64_t open = n; open; total++) {
            uint64_t bits = next(&rng), v = below(&bits, n);
            int hold = holds ? below(&bits, q) : 0, unsure = 0, taken = 0;
            Set sure, maybe, fresh;
            EACH_WORD sure[k] = maybe[k] = fresh[k] = 0;
            EACH_NEIGHBOR(v) {
                uint64_t w = g.next_to[e], loose = several[w];
                EACH_WORD { maybe[k] |= sets[w * W + k]; sure[k] |= sets[w * W + k] & (loose - 1); }
                unsure += loose;
            }
            int least = holds ? size(W, sure) : 0;
            if (hold < least) continue;
            for (int i = 0; i < q; i++) {
                bits = next(&rng);
                int j = i + below(&bits, q - i);
                Color c = order[j]; order[j] = order[i]; order[i] = c;
                if (has(W, sure, c)) continue;
                add(W, fresh, c);
                if (!has(W, maybe, c) || ++taken > unsure) break;
            }
            if (holds && hold < least + unsure && hold < size(W, maybe))
                EACH_WORD fresh[k] |= sets[v * W + k];
            EACH_WORD sets[v * W + k] = fresh[k];
            open -= several[v];
            open += several[v] = size(W, fresh) > 1;
        }
    }
    free(sets); free(several);
    return total;
}

int64_t coloring_bounding(int64_t n, const int32_t *start, const int32_t *next_to, int64_t q,
                          int64_t metropolis, int64_t count, uint64_t seed) {
    Graph g = {start, next_to};
    return metropolis ? BY_WORDS(bounding, 1, g, n, q, count, seed)
                      : BY_WORDS(bounding, 0, g, n, q, count, seed);
}
