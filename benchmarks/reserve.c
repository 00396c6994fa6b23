/* The bounding chain of colorings with reserve colors in scalar C, for q up to 64 and degrees below
   64. It returns the sum of `count` meeting times. A set of colors or of neighbors is one word. */
#include "common.h"

typedef uint64_t Set;
typedef struct {
    int degree, spare[64];
    Set sets[64], users[64], matched, spares, seen;
} Plan;

#define ONE(k) ((Set)1 << (k))
#define SIZE __builtin_popcountll
#define FIRST __builtin_ctzll
#define EACH(k, set) for (Set rest = (set), k; rest && (k = FIRST(rest), 1); rest &= rest - 1)

static inline Set having(const Plan *p, Set colors) {
    Set found = 0;
    for (int u = 0; u < p->degree; u++) found |= (Set)((p->sets[u] & colors) != 0) << u;
    return found;
}

/* Give color c to a neighbor, along an augmenting path if need be. */
static int augment(Plan *p, int c) {
    Set free = p->users[c] & ~p->matched, others = p->users[c] & ~p->seen;
    if (free) { p->matched |= free & -free; p->spare[FIRST(free)] = c; return 1; }
    p->seen |= others;
    EACH(u, others) if (augment(p, p->spare[u])) { p->spare[u] = c; return 1; }
    return 0;
}

static inline void match(Plan *p, Set offers, const Set *votes) {
    Set wanting = having(p, offers);
    p->matched = p->spares = p->seen = 0;
    while (offers && p->matched != wanting) {
        Set best = offers;
        for (int k = 0; votes && k < 3; k++) if (best & votes[k]) best &= votes[k];
        int c = FIRST(best);
        offers ^= ONE(c);
        p->users[c] = having(p, ONE(c));
        if (augment(p, c)) { p->spares |= ONE(c); p->seen = 0; }
    }
}

static inline Set reach(const Plan *p, int c) {
    Set colors = ONE(c), seen = having(p, colors), queue = seen;
    while (queue) {
        int spare = p->spare[FIRST(queue)];
        colors |= ONE(spare);
        queue = (queue & (queue - 1)) | (p->users[spare] & ~seen);
        seen |= queue;
    }
    return colors;
}

static inline Set held_colors(const Plan *p, Set sure) {
    Set fit = 0, held = 0;
    EACH(u, p->matched) fit |= (Set)(SIZE(p->sets[u] & (sure | p->spares)) == 1) << u;
    while (fit) {
        Set least = p->sets[FIRST(fit)];
        EACH(u, fit) if (SIZE(p->sets[u]) < SIZE(least)) least = p->sets[u];
        held |= least & p->spares;
        fit &= ~having(p, least);
    }
    return held;
}

static inline int draw_from(Rng *rng, Set colors, int q) {
    for (;;) {
        uint64_t bits = next(rng), c = below(&bits, q);
        if (colors >> c & 1) return c;
    }
}

int64_t coloring_reserve(int64_t n, const int32_t *start, const int32_t *next_to, int64_t q,
                         int64_t metropolis, int64_t steered, int64_t count, uint64_t seed) {
    Rng rng = seeded(seed);
    Set *sets = malloc(n * sizeof *sets), every = ~(Set)0 >> (64 - q);
    int64_t total = 0;
    Plan p;
    while (count--) {
        for (int64_t v = 0; v < n; v++) sets[v] = every;
        for (int64_t open = n; open; total++) {
            uint64_t bits = next(&rng), v = below(&bits, n);
            Set sure = 0, maybe = 0, fresh = 0;
            for (int e = start[v]; e < start[v + 1]; e++) {
                Set set = sets[next_to[e]];
                sure |= set & -(Set)(SIZE(set) == 1);
                maybe |= set;
            }
            Set untried = every & ~sure;
            int c = metropolis ? (int)below(&bits, q) : draw_from(&rng, untried, q);
            if (sure >> c & 1) continue;
            if (maybe >> c & 1) {
                Set votes[3] = {0};
                p.degree = 0;
                for (int e = start[v]; e < start[v + 1]; e++) {
                    int w = next_to[e];
                    p.sets[p.degree++] = sets[w];
                    if (!steered) continue;
                    Set ballot = 0;
                    for (int f = start[w]; f < start[w + 1]; f++)
                        ballot |= sets[next_to[f]] & -(Set)(next_to[f] != (int)v);
                    for (int k = 2; k >= 0; k--) { votes[k] ^= ballot; ballot &= ~votes[k]; }
                }
                match(&p, maybe & ~sure, steered ? votes : NULL);
                Set held = p.spares >> c & 1 ? held_colors(&p, sure) : 0;
                for (;; c = draw_from(&rng, untried, q)) {
                    if (!(p.spares >> c & 1)) { fresh |= reach(&p, c); break; }
                    fresh |= ONE(c) & ~held;
                    if (metropolis) fresh |= sets[v];
                    if (metropolis || !(untried ^= ONE(c))) break;
                }
            } else fresh = ONE(c);
            open += (SIZE(fresh) > 1) - (SIZE(sets[v]) > 1);
            sets[v] = fresh;
        }
    }
    free(sets);
    return total;
}
