"""Fits the simulator's constants to measurements, given how each row's time and memory change with each constant."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

Constants = dict[str, float]

# A first guess at each constant, and how far off it may well be. It decides only what the rows leave open.
TIME_GUESSES = {
    "layout_cycles_per_byte": (0.04, 0.04),
    "transpose_cycles_per_run": (1.5, 1.0),
    "compute_set_cycles": (800.0, 600.0),
    "in_place_share": (0.8, 0.3),
    "exchange_setup_cycles": (400.0, 300.0),
    "exchange_efficiency": (0.87, 0.07),
    "relayout_share": (0.5, 0.4),
    "launch_seconds": (10e-6, 5e-6),
    "host_sync_seconds": (10e-6, 5e-6),
}
MEMORY_GUESSES = {"temporaries_factor": (1.3, 0.3), "rearrangement_code_bytes": (750.0, 400.0)}

TIME_NOISE = 0.08  # Of an architecture's time, for PopRT's passes and flags that the simulator lacks.
MARGIN_NOISE = 0.03  # Of a tile.


@dataclass(frozen=True)
class Linear:
    """A simulated figure, as a linear function of the constants."""

    value: float
    constants: Constants  # At which it has that value.
    slopes: Constants

    def at(self, constants: Constants) -> float:
        return self.value + sum(self.slopes[name] * (x - self.constants[name]) for name, x in constants.items())


def fit_time(rows: list[tuple[str, Linear]]) -> Constants:
    """Takes each row's architecture, and its time over the chip's. Architectures count alike, whatever their rows."""
    guesses = {name: guess for name, (guess, _) in TIME_GUESSES.items()}
    spreads = np.array([spread for _, spread in TIME_GUESSES.values()])
    counts = Counter(architecture for architecture, _ in rows)
    weights = np.array([1 / (TIME_NOISE * counts[architecture] ** 0.5) for architecture, _ in rows])
    slopes = weights[:, None] * np.array([[time.slopes[name] for name in guesses] for _, time in rows]) * spreads
    errors = weights * np.array([1 - time.at(guesses) for _, time in rows])
    steps = spreads * np.linalg.solve(slopes.T @ slopes + np.eye(len(guesses)), slopes.T @ errors)  # Ridge regression.
    return {name: max(guess + step, guess / 10) for (name, guess), step in zip(guesses.items(), steps, strict=True)}


def fit_memory(rows: list[tuple[bool, Linear]]) -> Constants:
    """Takes whether each row ran on the chip, and its margin. This is logistic regression, by a search of a grid."""
    counts = Counter(ran for ran, _ in rows)
    weights = np.array([len(rows) / 2 / counts[ran] for ran, _ in rows])  # The few failures count as much as the rest.

    def cost(constants: Constants) -> float:
        wrong = [(-1 if ran else 1) * margin.at(constants) / MARGIN_NOISE for ran, margin in rows]
        odd = [(constants[name] - guess) / spread for name, (guess, spread) in MEMORY_GUESSES.items()]
        return float(weights @ np.logaddexp(0, wrong) + np.square(odd).sum() / 2)

    axes = [guess + spread * np.linspace(-1.5, 1.5, 31) for guess, spread in MEMORY_GUESSES.values()]
    return min((dict(zip(MEMORY_GUESSES, point, strict=True)) for point in itertools.product(*axes)), key=cost)
