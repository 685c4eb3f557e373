"""Taking samples so that drift in the machine falls on all contenders alike."""

import random
from collections.abc import Callable, Mapping
from statistics import median

from report import Figure

# Does the work once, checks the result, and returns the seconds that count.
Contender = Callable[[], float]


def race(contenders: Mapping[str, Contender], samples: int, turn: int = 10) -> list[Figure]:
    """Each one's median. They take turns of `turn` samples in shuffled order, after a warm-up."""
    taken: dict[str, list[float]] = {name: [] for name in contenders}
    for contender in contenders.values():
        for _ in range(turn):
            contender()
    shuffler = random.Random(0)
    for done in range(0, samples, turn):
        for name in shuffler.sample([*contenders], len(contenders)):
            taken[name] += [contenders[name]() for _ in range(min(turn, samples - done))]
    return [Figure(name, median(times) * 1000, "ms", len(times)) for name, times in taken.items()]
