"""Fit one network: distil the teacher, then learn a bounded correction from the labels."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import torch
from augment import Examples, draw_panel, scramble_markers
from numpy.typing import NDArray
from scipy import sparse
from teacher import Teacher
from torch import Tensor, nn
from torch.nn import functional

from oncoverse.malignant._models import architecture as design

BATCH = 128
DISTIL_STEPS = 6000
CORRECTION_STEPS = 1200
# Shares of malignant cells, of normal cells that resemble them, and of the rest.
CLASS_MIX = (0.6, 0.17, 0.23)
TEACHER_SHARE_OF_TARGET = 0.2
# Left free, the correction learns that any unfamiliar epithelium is cancer. It is held near zero where
# the teacher has evidence, and twice as firmly upward.
PENALTY, BASE_PENALTY, UPWARD_PENALTY = 0.08, 0.003, 2.0
# The model's genes hold about this share of a cell's molecules.
TRANSCRIPTOME_SHARE = 0.7


def _tensor(values: NDArray) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32)


class Student(nn.Module):
    def __init__(self, examples: list[Examples], teacher: Teacher) -> None:
        super().__init__()
        self.n_teacher_genes = len(teacher.genes)
        self.share, self.mean = _average_cell(examples)
        self.mean[: self.n_teacher_genes] = _tensor(teacher.mean)
        self.directions = nn.Parameter(0.0006 * torch.randn(len(self.mean), design.N_CORRECTION_DIRECTIONS))
        self.fixed = self.with_totals(teacher.projection)
        widths = {
            "teacher": (design.N_TEACHER_DIRECTIONS, 128, 32, 1),
            "correction": (design.N_CORRECTION_DIRECTIONS + 3, 64, 32, 1),
        }
        self.layers = nn.ModuleDict(
            {f"{name}_{i}": nn.Linear(*sizes[i : i + 2]) for name, sizes in widths.items() for i in range(3)}
        )
        self.layers["trust"] = nn.Linear(3, 1)
        for parameter in self.layers["trust"].parameters():
            nn.init.zeros_(parameter)

    def with_totals(self, teacher_directions: Tensor) -> Tensor:
        fixed = torch.zeros(len(self.mean), 2 + teacher_directions.shape[1])
        fixed[:, 0] = 1
        fixed[: self.n_teacher_genes, 1] = 1
        fixed[: self.n_teacher_genes, 2:] = teacher_directions
        return fixed

    def layer(self, name: str, values: Tensor) -> Tensor:
        drops = self.training and name in ("correction_0", "correction_1")
        return self.layers[name](functional.dropout(values, 0.1, drops))

    def parameters_of(self, name: str) -> list[nn.Parameter]:
        return [value for key, value in self.layers.named_parameters() if key.startswith(name)]

    def sums(self, counts: Tensor, is_measured: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        counts = counts * is_measured
        logged = torch.log(
            1 + counts * (1e6 * (is_measured @ self.share) / counts.sum(1).clip(min=1e-6))[:, None]
        )
        rows = torch.vstack([logged, is_measured * self.mean, self.mean])
        sums = torch.hstack([rows @ self.fixed, rows @ self.directions])
        return sums[: len(counts)], sums[len(counts) : -1], sums[-1]

    def arrays(self) -> dict[str, NDArray]:
        tensors = {"mean": self.mean, "share": self.share}
        projection = torch.hstack([self.fixed, self.directions])
        step = projection.abs().amax(dim=0) / torch.iinfo(torch.int8).max
        tensors |= {"projection": (projection / step).round().to(torch.int8), "projection_step": step}
        for name, layer in self.layers.items():
            tensors |= {name: layer.weight.T.contiguous(), f"{name}_bias": layer.bias}
        return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def _average_cell(examples: list[Examples]) -> tuple[Tensor, Tensor]:
    """Give each gene's share of molecules and mean log expression, over the files that measure most genes."""
    shares, logs, n_files = 0.0, 0.0, 0
    for file in examples:
        if file.is_measured.mean() > 0.8:
            cells = sparse.diags_array(1 / np.maximum(file.counts.sum(axis=1), 1)) @ file.counts
            shares += cells.mean(axis=0)
            logs += (cells * (1e6 * TRANSCRIPTOME_SHARE)).log1p().mean(axis=0)
            n_files += file.is_measured
    share = shares / np.maximum(n_files, 1) + 1e-6
    return _tensor(TRANSCRIPTOME_SHARE * share / share.sum()), _tensor(logs / np.maximum(n_files, 1) + 0.01)


def _optimise(groups: list[dict], steps: int, loss: Callable[[], Tensor]) -> None:
    optimiser = torch.optim.AdamW(groups, fused=True)
    rates = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def _teacher_inputs(student: Student, file: Examples) -> Iterable[Tensor]:
    units = slice(2, student.fixed.shape[1])
    for start in range(0, file.counts.shape[0], 1000):
        counts = _tensor(file.counts[start : start + 1000].toarray())
        yield design.complete_for_teacher(
            *student.sums(counts, _tensor(file.is_measured).expand_as(counts)), units
        )


def _distil(student: Student, teacher: Teacher, inputs: Tensor) -> None:
    """Keep the directions to which the teacher is most sensitive, and copy it on those. No labels."""
    probe = inputs.clone().requires_grad_()
    log_odds = teacher.log_odds(probe)
    (gradients,) = torch.autograd.grad(log_odds.sum(), probe)
    doubt = (torch.sigmoid(log_odds / 2) * torch.sigmoid(-log_odds / 2)).sqrt().detach()
    gram = teacher.standardised.T @ teacher.standardised
    root = torch.linalg.cholesky(gram + 1e-4 * torch.eye(len(gram)))
    sensitivity = (functional.normalize(gradients, dim=1) * doubt[:, None]) @ root
    leading = torch.linalg.eigh(sensitivity.T @ sensitivity)[1][:, -design.N_TEACHER_DIRECTIONS :]
    basis = torch.linalg.solve(root.T, leading)
    basis /= (inputs @ basis).std()
    student.fixed = student.with_totals(teacher.projection @ basis)

    def loss() -> Tensor:
        # Stepping off the training cells keeps the copy faithful on tissues that they lack.
        cell, towards, away = inputs[torch.randint(len(inputs), (3, 2 * BATCH))]
        noise = torch.randn_like(cell) @ root.T
        moved = (
            cell + 0.8 * torch.rand(len(cell), 1) * (towards - away) + 1.5 * torch.rand(len(cell), 1) * noise
        )
        copied = design.perceptron("teacher", moved @ basis, student.layer)[:, 0]
        return functional.mse_loss(copied, teacher.log_odds(moved))

    _optimise(
        [{"params": student.parameters_of("teacher"), "lr": 1e-2, "weight_decay": 0.01}], DISTIL_STEPS, loss
    )
    for parameter in student.parameters_of("teacher"):
        parameter.requires_grad_(False)


def _sampling_weights(table: pd.DataFrame) -> NDArray:
    """Mix the classes as set, and let no large file drown the small ones."""
    stratum = np.where(table.malignant, 0, np.where(table.hard, 1, 2))
    weight = table.groupby([stratum, table.file]).file.transform("size") ** -0.5 * np.where(
        table.bulk, 0.5, 1
    )
    return (weight / weight.groupby(stratum).transform("sum") * np.take(CLASS_MIX, stratum)).to_numpy()


def fit(examples: list[Examples], spread: NDArray, teacher: Teacher, seed: int = 0) -> dict[str, NDArray]:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    student = Student(examples, teacher)
    inputs = torch.vstack([part for file in examples for part in _teacher_inputs(student, file)])
    table = pd.concat(
        pd.DataFrame({"file": i, "malignant": file.malignant, "hard": file.hard, "bulk": file.kind == "bulk"})
        for i, file in enumerate(examples)
    ).reset_index(drop=True)
    file_of, labels = table.file.to_numpy(), table.malignant.to_numpy()
    is_measured = np.array([file.is_measured for file in examples])
    teacher_can_judge = (is_measured[:, : len(teacher.genes)].mean(axis=1) > 0.6)[file_of]
    _distil(student, teacher, inputs[teacher_can_judge])

    opinion = torch.sigmoid(teacher.log_odds(inputs) + 0.5).numpy()
    say = TEACHER_SHARE_OF_TARGET * teacher_can_judge
    targets = _tensor((1 - say) * np.where(labels, 0.99, 0.01) + say * opinion)
    counts = sparse.vstack([file.counts for file in examples], format="csr")
    panels = np.array([draw_panel(spread, rng) for _ in range(1500)])
    markers = len(teacher.genes) + np.arange(3000)
    batches = iter(rng.choice(len(table), (CORRECTION_STEPS, BATCH), p=_sampling_weights(table)))

    def loss() -> Tensor:
        rows = next(batches)
        cells = counts[rows].toarray()
        for row in np.flatnonzero(rng.random(BATCH) < 0.3):
            scramble_markers(cells[row], markers, rng)
        own = is_measured[file_of[rows]]
        cut = own & panels[rng.integers(len(panels), size=BATCH)]
        cut = np.where(cut.sum(axis=1, keepdims=True) < 90, own, cut)
        parts = design.forward(*student.sums(_tensor(cells), _tensor(cut)), student.layer, torch)
        firmness = BASE_PENALTY + PENALTY * parts.evidence**2 * torch.where(
            parts.correction > 0, UPWARD_PENALTY, 1
        )
        error = functional.binary_cross_entropy_with_logits(parts.teacher + parts.correction, targets[rows])
        return error + (firmness.detach() * parts.correction**2).mean()

    groups = [
        {"params": [student.directions], "lr": 3e-4, "weight_decay": 0.5},
        {"params": student.parameters_of("trust"), "lr": 1e-2, "weight_decay": 0.0},
        {"params": student.parameters_of("correction"), "lr": 3e-3, "weight_decay": 0.05},
    ]
    _optimise(groups, CORRECTION_STEPS, loss)
    return student.arrays()
