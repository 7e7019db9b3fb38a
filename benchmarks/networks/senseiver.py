"""The Senseiver (Santos et al., Nat. Mach. Intell., 2023).

Learnt latents attend to the sensors, and each point of the field attends to the latents. Both kinds of
position are sines and cosines. Unlike the paper's, a sensor brings a window of its readings, and
attention starts out local: from random weights it stays at the mean for longer than a CPU can afford.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from networks import training
from networks.data import Data, Record, window_lags

BANDS = 16  # frequencies along each axis
HEADS = 2
REPEATS = 2  # of the encoder's second block, whose weights are shared
POINTS = 256  # of the field, drawn anew for each step


@dataclass(frozen=True, kw_only=True)
class Settings(training.Settings):
    latents: int
    reach: int  # of the window in time


CANDIDATES = (
    Settings(rate=3e-3, width=64, batch=16, latents=32, reach=3),
    Settings(rate=3e-3, width=64, batch=16, latents=32, reach=3, anomalies=False),
    Settings(rate=6e-3, width=32, batch=16, latents=64, reach=3),
    Settings(rate=3e-3, width=64, batch=32, latents=8, reach=12),
)


def encoded(data: Data, points: np.ndarray) -> Tensor:
    """The sines and cosines of some points' positions, as (point, feature)."""
    bands = torch.arange(1, BANDS + 1)
    turn = torch.pi * (1 + torch.from_numpy(data.periodic))  # half a wave tells a wall from the opposite one
    angles = (turn * data.unit(data.problem.positions[points]))[..., None] * bands
    amplitudes = 1 / bands  # so that neighbours look alike
    return torch.cat([amplitudes * angles.sin(), amplitudes * angles.cos()], 2).flatten(1)


class Attention(nn.Module):
    """Queries attend to a context and pass through a perceptron, both as residual steps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.key_and_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        nn.init.eye_(self.query[1].weight)  # like attends to like
        nn.init.eye_(self.key_and_value[1].weight[:width])
        self.mix = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, queries: Tensor, context: Tensor) -> Tensor:
        query = self.query(queries).expand(len(context), -1, -1)
        key, value = self.key_and_value(context).chunk(2, -1)
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in (query, key, value))
        # Written out, as PyTorch's fused attention is slower on a CPU at these sizes.
        scores = (query / query.shape[-1] ** 0.5) @ key.transpose(2, 3)
        attended = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        queries = queries + self.mix(attended)
        return queries + self.perceptron(queries)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_sensors, self.to_latents = Attention(width), Attention(width)

    def forward(self, latents: Tensor, sensors: Tensor) -> Tensor:
        latents = self.to_sensors(latents, sensors)
        return self.to_latents(latents, latents)


class Network(training.Peer):
    def __init__(self, data: Data, settings: Settings) -> None:
        super().__init__(data)
        problem, width = data.problem, settings.width
        self.lags = window_lags(settings.reach, data.causal)
        self.sensors, self.points = encoded(data, problem.points), encoded(data, problem.valid)
        self.embed_readings = nn.Linear(data.n_features(self.lags), width)
        self.embed_positions = nn.Linear(self.points.shape[1], width, bias=False)
        nn.init.normal_(self.embed_positions.weight)
        places = self.points[torch.randperm(len(self.points))[: settings.latents]]
        self.latents = nn.Parameter(self.embed_positions(places).detach())
        self.first, self.shared = Block(width), Block(width)
        self.decoder = Attention(width)
        self.head = nn.Linear(width, len(problem.variables))
        nn.init.zeros_(self.head.weight)

    def forward(self, record: Record, rows: Tensor, points: Tensor | slice = slice(None)) -> Tensor:
        with training.mixed_precision():
            sensors = self.embed_readings(record.features(rows, self.lags))
            sensors = sensors + self.embed_positions(self.sensors)
            latents = self.first(self.latents, sensors)
            for _ in range(REPEATS):
                latents = self.shared(latents, sensors)
            decoded = self.decoder(self.embed_positions(self.points[points]), latents)
        return self.head(decoded.float())

    def loss(self, record: Record, rows: Tensor) -> Tensor:
        points = torch.randperm(len(self.points))[:POINTS]
        return functional.mse_loss(self(record, rows, points), self.data.field[rows[:, None], points])
