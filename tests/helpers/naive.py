"""Slow, plain statements of each chain and coupling, as laws: dicts from outcomes to chances.

They share no code with the engine. States are tuples.
"""

import functools
import itertools
from collections import defaultdict

import networkx as nx
import numpy as np


def mix(parts):
    """The law that follows each of (weight, law) with that weight."""
    total = defaultdict(float)
    for weight, law in parts:
        for outcome, chance in law.items():
            if weight * chance > 1e-300:
                total[outcome] += weight * chance
    return dict(total)


def evenly(laws):
    laws = list(laws)
    return mix((1 / len(laws), law) for law in laws)


def then(law, step):
    return mix((chance, step(outcome)) for outcome, chance in law.items())


def apart(law):
    return {(x, y): chance for (x, y), chance in law.items() if x != y}


def changed(x, v, value):
    return (*x[:v], value, *x[v + 1 :])


def maximal(mu, nu):
    common = {z: min(p, nu.get(z, 0)) for z, p in mu.items()}
    left = 1 - sum(common.values())
    joint = {(z, z): p for z, p in common.items() if p}
    for (a, p), (b, r) in itertools.product(mu.items(), nu.items()):
        if (rest := (p - common[a]) * (r - common.get(b, 0))) > 1e-14:
            joint[a, b] = rest / left
    return joint


def monotone(mu, nu):
    def pieces(law):
        ends = np.cumsum([law[z] for z in sorted(law)])
        return zip(sorted(law), [0, *ends], ends, strict=False)

    return {
        (a, b): min(hi, top) - max(lo, bottom)
        for (a, lo, hi), (b, bottom, top) in itertools.product(pieces(mu), pieces(nu))
        if min(hi, top) - max(lo, bottom) > 1e-14
    }


class Model:
    """Subclasses give `states`, `step(x)` and `coupled(name, x, y)`."""

    @functools.cached_property
    def P(self):  # noqa: N802
        places = {x: i for i, x in enumerate(self.states)}
        P = np.zeros((len(places), len(places)))
        for x, i in places.items():
            for y, chance in self.step(x).items():
                P[i, places[y]] = chance
        return P

    @functools.cached_property
    def pi(self):
        return np.linalg.matrix_power(self.P, 1 << 14)[0]

    def law(self, x, t):
        row = np.linalg.matrix_power(self.P, t)[self.states.index(x)]
        return dict(zip(self.states, row, strict=True))

    def distances(self, horizon):
        """Entry (t, i) is the distance to stationarity after t steps from state i."""
        power, rows = np.eye(len(self.P)), []
        for _ in range(horizon + 1):
            rows.append(abs(power - self.pi).sum(axis=1) / 2)
            power = power @ self.P
        return np.array(rows)

    @functools.cache  # noqa: B019
    def apart_after(self, name, pair):
        """The part of a coupled step's law in which the copies differ."""
        return apart(self.coupled(name, *pair))

    def tail(self, name, law, horizon):
        """P(T > t) for t up to the horizon, from a law of pairs."""
        law = apart(law)
        pairs = list(law)
        places = {pair: i for i, pair in enumerate(pairs)}
        moves = []
        for i, pair in enumerate(pairs):  # the list grows until it holds all that can be reached
            for after, chance in self.apart_after(name, pair).items():
                if after not in places:
                    places[after] = len(pairs)
                    pairs.append(after)
                moves.append((i, places[after], chance))
        sources, targets = np.array([move[:2] for move in moves], int).reshape(-1, 2).T
        chances = np.array([move[2] for move in moves])
        masses = np.array([law.get(pair, 0.0) for pair in pairs])
        tail = []
        for _ in range(horizon + 1):
            tail.append(masses.sum())
            masses = np.bincount(targets, masses[sources] * chances, len(pairs))
        return np.array(tail)


class Matrix(Model):
    def __init__(self, P):
        self.rows, self.states = P, [(i,) for i in range(len(P))]

    def step(self, x):
        return {(z,): p for z, p in enumerate(self.rows[x[0]]) if p}

    def coupled(self, name, x, y):
        mu, nu = self.step(x), self.step(y)
        if name == "independent" and x != y:
            return {(a, b): mu[a] * nu[b] for a in mu for b in nu}
        return monotone(mu, nu) if name == "monotone" else maximal(mu, nu)


class Cube(Model):
    def __init__(self, n, walk):
        self.n, self.walk, self.states = n, walk, list(itertools.product((0, 1), repeat=n))

    def flip(self, x, v):
        return x if v == self.n else changed(x, v, 1 - x[v])

    def step(self, x):
        hold = 1 / 2 if self.walk == "lazy" else 1 / (self.n + 1)
        return mix(
            [(hold, {x: 1}), (1 - hold, evenly({self.flip(x, v): 1} for v in range(self.n)))]
        )

    def coupled(self, name, x, y):
        if name in ("identity", "replay"):
            moves = itertools.product(range(self.n), (0, 1))
            return evenly({(changed(x, v, b), changed(y, v, b)): 1} for v, b in moves)
        ring = [v for v in range(self.n) if x[v] != y[v]]
        ring += [self.n] * (len(ring) == 1)
        partner = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        moves = range(self.n + 1)
        return evenly({(self.flip(x, v), self.flip(y, partner.get(v, v))): 1} for v in moves)


class Cycle(Model):
    """The lazy walk on a cycle. Of two copies that are apart, a fair coin picks one to move."""

    def __init__(self, n):
        self.n = n
        self.states = [(i,) for i in range(n)]

    def move(self, x):
        return evenly({((x[0] + shift) % self.n,): 1} for shift in (-1, 1))

    def step(self, x):
        return evenly([{x: 1}, self.move(x)])

    def coupled(self, name, x, y):
        if x == y:
            return then(self.step(x), lambda z: {(z, z): 1})
        x_moves = then(self.move(x), lambda z: {(z, y): 1})
        y_moves = then(self.move(y), lambda z: {(x, z): 1})
        return evenly([x_moves, y_moves])


class Sites(Model):
    """Subclasses give `allowed(x)`, `update(x, v)` and `coupled_update(name, x, y, v)`."""

    def __init__(self, graph, values, scan):
        places = {v: i for i, v in enumerate(graph)}
        self.near = [[places[w] for w in graph[v]] for v in graph]
        self.values, self.scan = values, scan

    @functools.cached_property
    def states(self):
        return list(filter(self.allowed, itertools.product(self.values, repeat=len(self.near))))

    def scanned(self, start, update):
        if self.scan == "random":
            return evenly(update(start, v) for v in range(len(self.near)))
        law = {start: 1}
        for v in range(len(self.near)):
            law = then(law, functools.partial(update, v=v))
        return law

    def step(self, x):
        return self.scanned(x, self.update)

    def coupled(self, name, x, y):
        return self.scanned((x, y), lambda pair, v: self.coupled_update(name, *pair, v))


class Colors(Sites):
    def __init__(self, graph, q, dynamics="metropolis", scan="random"):
        super().__init__(graph, range(q), scan)
        self.dynamics = dynamics

    def blocked(self, x, v):
        return {x[w] for w in self.near[v]}

    def allowed(self, x):
        return all(x[v] not in self.blocked(x, v) for v in range(len(x)))

    def attempt(self, x, v, c):
        return x if c in self.blocked(x, v) else changed(x, v, c)

    def update(self, x, v):
        free = [c for c in self.values if c not in self.blocked(x, v)]
        tried = free if self.dynamics == "heat-bath" else self.values
        return evenly({self.attempt(x, v, c): 1} for c in tried)

    def partners(self, name, x, y, v):
        """Each color of X, with the one that Y tries beside it."""
        swaps = {}
        if name == "swap" and x[v] == y[v]:
            in_x, in_y = self.blocked(x, v), self.blocked(y, v)
            for a, b in zip(sorted(in_x - in_y), sorted(in_y - in_x), strict=False):
                swaps |= {a: b, b: a}
        return [(c, swaps.get(c, c)) for c in self.values]

    def coupled_update(self, name, x, y, v):
        if name == "maximal":
            laws = ({z[v]: p for z, p in self.update(s, v).items()} for s in (x, y))
            return {(changed(x, v, a), changed(y, v, b)): p for (a, b), p in maximal(*laws).items()}
        tries = self.partners(name, x, y, v)
        return evenly({(self.attempt(x, v, a), self.attempt(y, v, b)): 1} for a, b in tries)


class Packing(Sites):
    """Independent sets of a graph of conflicts."""

    def __init__(self, graph, fugacity, scan="random"):
        super().__init__(graph, (0, 1), scan)
        self.chance = fugacity / (1 + fugacity)

    def allowed(self, x):
        return not any(x[v] and x[w] for v in range(len(x)) for w in self.near[v])

    def attempt(self, x, v, value):
        return changed(x, v, value) if self.allowed(changed(x, v, value)) else x

    def update(self, x, v):
        return then({1: self.chance, 0: 1 - self.chance}, lambda b: {self.attempt(x, v, b): 1})

    def coupled_update(self, name, x, y, v):
        coin = {1: self.chance, 0: 1 - self.chance}
        return then(coin, lambda b: {(self.attempt(x, v, b), self.attempt(y, v, b)): 1})


class Matchings(Packing):
    def __init__(self, graph, fugacity=1.0, scan="random"):
        self.edges = list(nx.convert_node_labels_to_integers(graph).edges)
        conflicts = nx.empty_graph(self.edges)
        conflicts.add_edges_from(
            (a, b) for a, b in itertools.combinations(self.edges, 2) if set(a) & set(b)
        )
        super().__init__(conflicts, fugacity, scan)

    def removed_together(self, x, y):
        differing = nx.Graph()
        differing.add_edges_from((*e, {"i": i}) for i, e in enumerate(self.edges) if x[i] != y[i])
        for part in nx.connected_components(differing):
            origin = min(part, key=lambda v: (differing.degree[v], v))
            walk = [differing.edges[e]["i"] for e in nx.edge_dfs(differing, origin)]
            yield from zip(walk[::2], walk[1::2], strict=False)

    def added_together(self, x, y):
        in_x, in_y = (set().union(*itertools.compress(self.edges, z)) for z in (x, y))
        for u in set().union(*self.edges) - in_x - in_y:
            lists = (
                [i for i, e in enumerate(self.edges) if u in e and covered & set(e)]
                for covered in (in_y - in_x, in_x - in_y)
            )
            yield from zip(*lists, strict=False)

    @functools.cache  # noqa: B019
    def partners(self, x, y):
        """The edge that y takes, for an edge of x and a coin."""
        found = {0: self.removed_together(x, y), 1: self.added_together(x, y)}
        return {(e, b): f for b in found for both in found[b] for e, f in (both, both[::-1])}

    def coupled_update(self, name, x, y, v):
        partners = self.partners(x, y) if name == "paired" else {}
        return then(
            {1: self.chance, 0: 1 - self.chance},
            lambda b: {(self.attempt(x, v, b), self.attempt(y, partners.get((v, b), v), b)): 1},
        )


matchings = Matchings


class Spins(Sites):
    def __init__(self, graph, beta, field=0.0, scan="random", dynamics="heat-bath"):
        super().__init__(graph, (-1, 1), scan)
        self.bonds = list(nx.convert_node_labels_to_integers(graph).edges(data="weight", default=1))
        self.beta, self.field, self.dynamics = beta, field, dynamics

    def allowed(self, x):
        return True

    def weight(self, x):
        bonds = sum(weight * x[v] * x[w] for v, w, weight in self.bonds)
        return np.exp(self.beta * bonds + np.multiply(self.field, x).sum())

    def update(self, x, v):
        weights = {z: self.weight(z) for z in (changed(x, v, -1), changed(x, v, 1))}
        if self.dynamics == "metropolis":
            accepted = {z: min(weight / weights[x], 1) for z, weight in weights.items()}
            return evenly(mix([(p, {z: 1}), (1 - p, {x: 1})]) for z, p in accepted.items())
        return {z: weight / sum(weights.values()) for z, weight in weights.items()}

    def coupled_update(self, name, x, y, v):
        return monotone(self.update(x, v), self.update(y, v))


class Flips(Colors):
    CHANCES = (1, 13 / 42, 1 / 6, 2 / 21, 1 / 21, 1 / 84)

    @functools.cache  # noqa: B019
    def flip(self, x, v, c):
        """The flipped coloring, and the chance of taking it."""
        both = [w for w in range(len(x)) if x[w] in (x[v], c)]
        graph = nx.from_dict_of_lists(dict(enumerate(self.near))).subgraph(both)
        members = nx.node_connected_component(graph, v)
        flipped = tuple(x[v] + c - x[w] if w in members else x[w] for w in range(len(x)))
        return flipped, self.CHANCES[len(members) - 1] / len(members) if len(members) < 7 else 0

    def update(self, x, v):
        flips = (self.flip(x, v, c) for c in self.values)
        return evenly(mix([(p, {z: 1}), (1 - p, {x: 1})]) for z, p in flips)

    def coupled_update(self, name, x, y, v):
        def together(a, b):
            (new_x, p), (new_y, r) = self.flip(x, v, a), self.flip(y, v, b)
            parts = (
                (min(p, r), new_x, new_y),
                (p - r, new_x, y),
                (r - p, x, new_y),
                (1 - max(p, r), x, y),
            )
            return mix((weight, {tuple(pair): 1}) for weight, *pair in parts)

        return evenly(together(a, b) for a, b in self.partners(name, x, y, v))
