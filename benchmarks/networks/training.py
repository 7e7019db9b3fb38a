"""The same training for every network: short trials of its settings, then one of a given wall time."""

import copy
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from cases import Problem
from torch import Tensor, nn

from networks.data import Data, Record

TRIALS = 1 / 3  # their time together, as a share of the final training's
WARM_UP = 0.05  # as a share of a training
BETAS = 0.9, 0.99  # a short memory of the variance suits trainings of a few thousand steps
GRADIENT_NORM = 1.0  # clipped to this, so that high rates do not diverge
TRIAL_CHECKS, FINAL_CHECKS = 3, 20  # validations; more would eat into the training
VALIDATION_VALUES = 2**19  # in one validation, for the same reason
VALIDATION_ROWS = 8, 1024  # its fewest and most snapshots
POINTS_AT_ONCE = 2**16  # in a batch of predictions, to bound the memory
BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)  # slower than float32 where emulated


@dataclass(frozen=True, kw_only=True)
class Settings:
    rate: float
    width: int
    batch: int
    anomalies: bool = True


class Peer(nn.Module):
    """`forward(record, rows)` gives the scaled snapshots as (row, point, variable)."""

    def __init__(self, data: Data) -> None:
        super().__init__()
        self.data = data

    def loss(self, record: Record, rows: Tensor) -> Tensor:
        return nn.functional.mse_loss(self(record, rows), self.data.field[rows])


def mixed_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16)


def schedule(progress: float) -> float:
    """The share of the peak rate: a linear warm-up, and a cosine decay to zero."""
    return min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2


def batches(data: Data, size: int) -> Iterator[tuple[Record, Tensor]]:
    rng = np.random.default_rng(0)
    while True:
        record = data.training_record(rng)
        for rows in torch.randperm(data.cut).tensor_split(math.ceil(data.cut / size)):
            yield record, rows


@torch.no_grad()
def predict(network: Peer, record: Record, rows: Tensor) -> Tensor:
    network.eval()
    size = math.ceil(POINTS_AT_ONCE / network.data.field.shape[1])
    return torch.cat([network(record, part) for part in rows.split(size)])


def validation_error(network: Peer) -> float:
    """The RMS error in per cent of the training fluctuations, always on the same readings."""
    data = network.data
    count = int(np.clip(VALIDATION_VALUES // data.field[0].numel(), *VALIDATION_ROWS))
    rng = np.random.default_rng(1)
    rows = torch.from_numpy(rng.permutation(np.arange(data.cut, len(data.field)))[:count])
    miss = predict(network, data.training_record(rng), rows) - data.field[rows]
    return 100 * miss.square().mean((0, 1)).sqrt().mean().item()


def train(
    kind: type[Peer], data: Data, settings: Settings, seconds: float, checks: int
) -> tuple[Peer, dict[str, float]]:
    """The network at its best checkpoint. Building and validating it count towards the `seconds`."""
    wall, cpu = time.perf_counter(), time.process_time()
    torch.manual_seed(0)
    network = kind(data, settings)
    optimiser = torch.optim.Adam(network.parameters(), betas=BETAS, fused=True)
    built = time.perf_counter()
    least, best = validation_error(network), copy.deepcopy(network.state_dict())
    start = time.perf_counter()
    last_check = start - built  # it will take as long as the first
    duration = seconds - (start - wall) - last_check
    stream, steps = batches(data, settings.batch), 0
    for check in range(1, checks + 1):
        network.train()
        before = steps
        while (elapsed := time.perf_counter() - start) < duration * check / checks:
            optimiser.param_groups[0]["lr"] = settings.rate * schedule(elapsed / duration)
            optimiser.zero_grad()
            network.loss(*next(stream)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_NORM)
            optimiser.step()
            steps += 1
        if steps > before and (error := validation_error(network)) < least:
            least, best = error, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    times = {"final_wall": time.perf_counter() - wall, "final_cpu": time.process_time() - cpu}
    return network, {**times, "steps": steps, "validation": least}


def tune_and_reconstruct(
    problem: Problem, kind: type[Peer], candidates: Sequence[Settings], seconds: float
) -> tuple[np.ndarray, dict[str, float]]:
    """The scored snapshots, and the figures of the final training."""
    prepared = cache(partial(Data, problem))

    def trial(settings: Settings) -> float:
        share = seconds * TRIALS / len(candidates)
        _, figures = train(kind, prepared(settings.anomalies), settings, share, TRIAL_CHECKS)
        print(f"  {settings}: {figures['validation']:.3g} after {figures['steps']} steps", file=sys.stderr)
        return figures["validation"]

    chosen = min(candidates, key=trial)
    data = prepared(chosen.anomalies)
    network, figures = train(kind, data, chosen, seconds, FINAL_CHECKS)
    record = data.given_record()
    rows = torch.arange(len(record.values))[problem.scored]
    return data.restore(predict(network, record, rows)), figures | {"candidate": candidates.index(chosen)}


torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports much of PyTorch, which is not to be timed
