/* The generator that the C couplings share. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint64_t s[4]; } Rng; /* xoshiro256++ */

static inline uint64_t rotl(uint64_t x, int k) { return (x << k) | (x >> (64 - k)); }

static inline uint64_t next(Rng *r) {
    uint64_t *s = r->s, out = rotl(s[0] + s[3], 23) + s[0], t = s[1] << 17;
    s[2] ^= s[0]; s[3] ^= s[1]; s[1] ^= s[2]; s[0] ^= s[3]; s[2] ^= t; s[3] = rotl(s[3], 45);
    return out;
}

static Rng seeded(uint64_t seed) {
    Rng r;
    for (int i = 0; i < 4; i++) {
        uint64_t z = (seed += 0x9e3779b97f4a7c15);
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
        z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
        r.s[i] = z ^ (z >> 31);
    }
    return r;
}

/* An integer below n from *bits, which keeps what is left of its randomness. */
static inline uint64_t below(uint64_t *bits, uint64_t n) {
    __uint128_t wide = (__uint128_t)*bits * n;
    *bits = (uint64_t)wide;
    return wide >> 64;
}

static inline double uniform(Rng *r) { return (int64_t)(next(r) >> 11) * 0x1p-53; }

/* A function that is compiled anew for each constant passed to it. */
#define TEMPLATE static inline __attribute__((always_inline))
