"""One update of the bounding chain with reserve colors, on Python's sets, and its draws."""


def votes(graph, sets, v):
    """The colors that each neighbor of v votes for."""
    return [set().union(*(sets[x] for x in graph[w] if x != v)) for w in graph[v]]


class Plan:
    """`near` lists the neighbors' sets. With no `ballots`, the lowest color is preferred."""

    def __init__(self, near, ballots=()):
        self.sure = {color for colors in near if len(colors) == 1 for color in colors}
        self.lists = [colors - self.sure for colors in near]
        offers = sorted(set().union(*self.lists))
        self.offers = sorted(offers, key=lambda c: -sum(c in ballot for ballot in ballots))
        self.spare = {}
        for u, colors in enumerate(self.lists):
            if left := colors - set(self.spare.values()):
                self.spare[u] = min(left, key=self.offers.index)
        for k, color in enumerate(self.offers):
            if color not in self.spare.values():
                self._offer(color, set(self.offers[: k + 1]))
        self.spares = set(self.spare.values())
        self.holders = []
        used = set()
        for u in sorted(self.spare, key=lambda u: (len(self.lists[u]), u)):
            colors = near[u]
            if colors & self.spares == {self.spare[u]} and not colors & (self.sure | used):
                self.holders.append(u)
                used |= colors
        self.held = {self.spare[u] for u in self.holders}

    def _offer(self, color, kept):
        """Use a shortest path from a neighbor with no `kept` spare. Ties go to the last."""

        def movers(reached):
            return [u for u in range(len(self.lists)) if self.spare.get(u) not in kept - reached]

        levels = [set()]
        while color not in levels[-1]:
            levels.append(set().union(*(self.lists[u] for u in movers(levels[-1]))))
            if levels[-1] == levels[-2]:
                return
        for reached in reversed(levels[:-1]):
            u = max(u for u in movers(reached) if color in self.lists[u])
            color, self.spare[u] = self.spare.get(u), color

    def reach(self, color):
        colors = {color}
        for _ in self.spare:
            colors |= {spare for u, spare in self.spare.items() if self.lists[u] & colors}
        return colors

    def _walk(self, copy, color):
        while color in copy:
            responsible = next((u for u in self.holders if copy[u] == color), copy.index(color))
            color = self.spare[responsible]
        return color

    def outcome(self, copy, color):
        """What a copy whose neighbors have the colors `copy` takes; None if it holds."""
        if color in self.sure:
            return None
        if color not in self.spares:
            return self._walk(copy, color)
        ends = {self._walk(copy, blocked) for blocked in set(copy) - self.sure - self.spares}
        return None if color in copy or color in ends else color

    def bound(self, color):
        """The colors that copies may take for a proposal, and whether some may hold."""
        if color in self.sure or color in self.held:
            return set(), True
        return ({color}, True) if color in self.spares else (self.reach(color), False)


def stream(position, substream=0):
    """The random words of run 0 under key 1 + `substream`, in the stretch of work at `position`."""
    whole = (1 << 64) - 1
    counter = [position & 0xFFFFFFFF, position >> 32 & 0xFFFFFFFF, 0, 0]
    for r in range(10):  # Philox
        p, q = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        mixed = (
            q >> 32 ^ counter[1] ^ 1 + substream + r * 0x9E3779B9,
            q,
            p >> 32 ^ counter[3] ^ r * 0xBB67AE85,
            p,
        )
        counter = [part & 0xFFFFFFFF for part in mixed]
    a = counter[0] | counter[1] << 32
    b = counter[2] | counter[3] << 32

    def rotated(word, places):
        return (word << places | word >> 64 - places) & whole

    while True:  # xoroshiro128++
        yield rotated(a + b & whole, 17) + a & whole
        b ^= a
        a, b = rotated(a, 49) ^ b ^ b << 21 & whole, rotated(b, 28)
