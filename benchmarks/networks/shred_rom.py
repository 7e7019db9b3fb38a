"""SHRED-ROM's network (Tomasetto et al., 2025): an LSTM over lagged readings, decoded to POD coefficients.

Unlike the paper's, its window ends a few steps after the snapshot, unless the case is causal.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn

from networks import training
from networks.data import Data, Record

LAYERS, DECODER = 2, (350, 400)  # SHRED's usual sizes
LEAD = 2  # later readings in the window
MOST_MODES = 256  # the decoder's last layer could not span many more
DISCARDED = 1e-6  # the share of the energy left out: an error of 0.1%


@dataclass(frozen=True, kw_only=True)
class Settings(training.Settings):
    lags: int
    dropout: float


CANDIDATES = (
    Settings(rate=5e-3, width=64, batch=64, lags=50, dropout=0),
    Settings(rate=5e-3, width=64, batch=64, lags=20, dropout=0),
    Settings(rate=3e-3, width=128, batch=64, lags=20, dropout=0.1),
    Settings(rate=1e-3, width=256, batch=64, lags=3, dropout=0.1),
)


@lru_cache(maxsize=1)
def pod(data: Data) -> tuple[Tensor, Tensor]:
    """Modes (mode, value) and coefficients (row, mode) of the rows to train on.

    The coefficients share one scale, so that their squared error is proportional to the field's.
    """
    snapshots = data.field[: data.cut].flatten(1)
    left, singular, right = torch.svd_lowrank(snapshots, min(MOST_MODES, *snapshots.shape))
    tail = singular.square().flip(0).cumsum(0).flip(0)
    rank = int((tail > DISCARDED * tail[0]).sum())
    coefficients = (left * singular)[:, :rank]
    scale = coefficients.square().mean().sqrt()
    return scale * right[:, :rank].T, coefficients / scale


class Network(training.Peer):
    def __init__(self, data: Data, settings: Settings) -> None:
        super().__init__(data)
        self.modes, self.targets = pod(data)
        self.lags = torch.arange(1 - settings.lags, 1) + (0 if data.causal else LEAD)
        self.lstm = nn.LSTM(data.clean[0].size, settings.width, LAYERS, batch_first=True)
        layers, inputs = [], settings.width
        for width in DECODER:
            layers += nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(settings.dropout)
            inputs = width
        self.decoder = nn.Sequential(*layers)
        self.head = nn.Linear(inputs, len(self.modes))

    def coefficients(self, record: Record, rows: Tensor) -> Tensor:
        window, inside = record.window(rows, self.lags)
        padded = window.flatten(2) * inside[..., None]  # with zeros, as in the paper
        with training.mixed_precision():
            states, _ = self.lstm(padded)
            decoded = self.decoder(states[:, -1])
        return self.head(decoded.float())

    def forward(self, record: Record, rows: Tensor) -> Tensor:
        return (self.coefficients(record, rows) @ self.modes).unflatten(1, self.data.field.shape[1:])

    def loss(self, record: Record, rows: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.coefficients(record, rows), self.targets[rows])
