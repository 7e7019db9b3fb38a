"""A convolutional network on the sensors' Voronoi tessellation (Fukami et al., Nat. Mach. Intell., 2021).

It has more than the paper's plain stack of convolutions: a residual U-Net, a window in time, and
positions. A mesh is sampled from a raster, so that the loss is taken at its own points.
"""

import numpy as np
import torch
from cases import lattice_points
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from networks import training
from networks.data import Data, Record, window_lags

PATCH = 2  # the layers work on squares of so many pixels a side, at a quarter of the cost
LEVELS = 1, 1.5, 2  # the width of each, as a multiple of the first's
REACH = 4  # of the window in time

CANDIDATES = (
    training.Settings(rate=3e-3, width=32, batch=8),
    training.Settings(rate=3e-3, width=32, batch=8, anomalies=False),
    training.Settings(rate=6e-3, width=32, batch=8, anomalies=False),
    training.Settings(rate=2e-3, width=48, batch=8),
)


class Convolution(nn.Conv2d):
    """3 x 3, padded circularly along periodic axes and with zeros along the others."""

    def __init__(self, inputs: int, outputs: int, periodic: np.ndarray, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=[int(not wraps) for wraps in periodic])
        self.wrapped = [2 + axis for axis, wraps in enumerate(periodic) if wraps]

    def forward(self, image: Tensor) -> Tensor:
        for dim in self.wrapped:  # `pad` would lose the channels-last layout
            image = torch.cat([image.narrow(dim, -1, 1), image, image.narrow(dim, 0, 1)], dim)
        return super().forward(image)


class Block(nn.Sequential):
    def __init__(self, width: int, periodic: np.ndarray) -> None:
        first, second = (Convolution(width, width, periodic) for _ in range(2))
        nn.init.zeros_(second.weight)  # starting as the identity, it needs no normalisation
        super().__init__(nn.SiLU(), first, nn.SiLU(), second)

    def forward(self, image: Tensor) -> Tensor:
        return image + super().forward(image)


class Level(nn.Module):
    """One resolution of the U, with the coarser ones inside it."""

    def __init__(self, widths: list[int], periodic: np.ndarray) -> None:
        super().__init__()
        width, *coarser = widths
        self.before, self.after = Block(width, periodic), Block(width, periodic)
        self.inner = None
        if coarser:
            down = Convolution(width, coarser[0], periodic, stride=2)
            self.inner = nn.Sequential(down, Level(coarser, periodic), nn.Conv2d(coarser[0], width, 1))

    def forward(self, image: Tensor) -> Tensor:
        image = self.before(image)
        if self.inner is not None:
            image = image + functional.interpolate(self.inner(image), image.shape[2:])
        return self.after(image)


def tessellate(data: Data, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's nearest sensor, and as (pixel, feature) its position, its offset and the sensors' mask."""
    problem, periodic = data.problem, torch.from_numpy(data.periodic)
    sensors = data.unit(problem.positions[problem.points])
    sizes = torch.tensor([len(nodes) for nodes in problem.grid.values()])
    box = (sizes * periodic).numpy()  # zero where an axis does not wrap
    nearest = torch.from_numpy(KDTree(sensors * sizes, boxsize=box).query(pixels * sizes)[1])
    offset = pixels - sensors[nearest]
    offset = offset - periodic * offset.round()
    mask = torch.zeros(len(pixels), 1)
    mask[KDTree(pixels * sizes).query(sensors * sizes)[1]] = 1
    angle = torch.pi * (1 + periodic) * pixels
    return nearest, torch.cat([angle.sin(), angle.cos(), offset / offset.std(), mask], 1)


class Network(training.Peer):
    def __init__(self, data: Data, settings: training.Settings) -> None:
        super().__init__(data)
        problem = data.problem
        self.sizes = [len(nodes) for nodes in problem.grid.values()]
        axes = [np.pad(nodes, (0, -len(nodes) % PATCH), "edge") for nodes in problem.grid.values()]
        self.raster = [len(nodes) for nodes in axes]
        self.nearest, self.geometry = tessellate(data, data.unit(lattice_points(axes)))
        self.points = 2 * data.unit(problem.positions).flip(1) - 1  # as `grid_sample` takes them
        self.valid = slice(None) if problem.valid.all() else torch.from_numpy(problem.valid)
        self.lags = window_lags(REACH, data.causal)
        inputs = data.n_features(self.lags) + self.geometry.shape[1]
        widths = [round(level * settings.width) for level in LEVELS]
        self.body = nn.Sequential(nn.Conv2d(inputs, widths[0], PATCH, PATCH), Level(widths, data.periodic))
        self.head = nn.Conv2d(widths[0], len(problem.variables) * PATCH**2, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, record: Record, rows: Tensor) -> Tensor:
        cells = record.features(rows, self.lags).index_select(1, self.nearest)
        pixels = torch.cat([cells, self.geometry.expand(len(rows), -1, -1)], 2)
        image = pixels.unflatten(1, self.raster).permute(0, 3, 1, 2)  # channels last, with no copy
        with training.mixed_precision():
            image = self.body(image)
        image = functional.pixel_shuffle(self.head(image.float()), PATCH)
        image = image[..., : self.sizes[0], : self.sizes[1]]
        if self.data.problem.case.mesh:
            points = self.points.expand(len(rows), 1, -1, -1)
            image = functional.grid_sample(image, points, align_corners=True)
        return image.flatten(2).transpose(1, 2)[:, self.valid]
