"""The network, written once for NumPy, which runs it, and torch, which trains it.

A cell enters as `sums`: its log expression times the projection, one row a gene. Column 0 of the projection
is 1 for every gene and column 1 is 1 for the teacher's genes. The teacher's directions come next, and then
those of the correction. A gene that is not measured is dealt with by comparing the cell with an average
cell cut to the same genes (`measured`), and that with the average cell whole (`complete`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

N_TEACHER_DIRECTIONS = 64
N_CORRECTION_DIRECTIONS = 14
TEACHER = slice(2, 2 + N_TEACHER_DIRECTIONS)
CORRECTION = slice(TEACHER.stop, TEACHER.stop + N_CORRECTION_DIRECTIONS)
# The summed log expression of about 100 detected genes, at which the teacher's evidence counts as half.
_HALF_EVIDENCE = 600.0

Array = Any
Layer = Callable[[str, Array], Array]  # Applies the linear layer of that name.


class Parts(NamedTuple):
    """The log-odds of malignancy are `teacher + correction`. `evidence`, 0 to 1, is what the teacher saw."""

    teacher: Array
    correction: Array
    evidence: Array


def perceptron(name: str, values: Array, layer: Layer) -> Array:
    hidden = layer(f"{name}_0", values).clip(min=0)
    return layer(f"{name}_2", layer(f"{name}_1", hidden).clip(min=0))


def depth_and_coverage(sums: Array, measured: Array, complete: Array) -> tuple[Array, Array]:
    """Each has two columns: over all genes, and over the teacher's."""
    depth = (sums[:, :2] / measured[:, :2].clip(min=1e-3)).clip(max=8)
    return depth, (measured[:, :2] / complete[:2]).clip(min=1e-3)


def complete_for_teacher(sums: Array, measured: Array, complete: Array, directions: slice) -> Array:
    """Estimate the cell's departure from the average one, had all the teacher's genes been measured."""
    depth, coverage = depth_and_coverage(sums, measured, complete)
    # Unmeasured genes are expected halfway between the average cell's level and this cell's depth.
    level = (depth[:, 1:] + 1) / 2
    departure = (sums[:, directions] - level * measured[:, directions]) / coverage[:, 1:].clip(min=0.15)
    return departure + (level - 1) * complete[directions]


def forward(sums: Array, measured: Array, complete: Array, layer: Layer, xp: Any) -> Parts:
    """Run the network with the array library `xp`. `sums` and `measured` have a row a cell."""
    depth, coverage = depth_and_coverage(sums, measured, complete)
    evidence = sums[:, 1:2] / (sums[:, 1:2] + _HALF_EVIDENCE)
    context = xp.hstack([xp.log(coverage[:, 1:]), xp.log(evidence.clip(min=0.02)), coverage[:, 1:]])
    teacher = perceptron("teacher", complete_for_teacher(sums, measured, complete, TEACHER), layer)

    size = xp.sqrt(sums[:, :1] + 5)
    departure = (sums[:, CORRECTION] - depth[:, :1] * measured[:, CORRECTION]) * (15 / size)
    features = [departure, xp.log(depth[:, :1] + 1e-3), xp.log(coverage[:, :1]) / 2, xp.log(size / 50)]
    correction = perceptron("correction", xp.hstack(features), layer)
    return Parts((xp.exp(layer("trust", context)) * teacher)[:, 0], correction[:, 0], evidence[:, 0])


def tuning_scales(summed: Array, summed_average: Array) -> tuple[Array, Array]:
    """Weigh a cell and the average cell so that their difference has about the same length at any depth."""
    scale = (summed + 5) ** -0.5
    return scale, scale * summed / summed_average


def tuning(sums: Array, measured: Array, bias: Array) -> Array:
    """The log-odds that fine-tuning adds, from the last column of the projection."""
    scale, level = tuning_scales(sums[:, 0], measured[:, 0])
    return scale * sums[:, -1] - level * measured[:, -1] + bias
