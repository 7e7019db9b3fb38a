import pytest

from fullfield.methods.auto.networks import field_task, sequence_task
from fullfield.numerics.neural import unet


@pytest.fixture(scope="module", autouse=True)
def small_networks():
    """They train in seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unet, "COARSE_BLOCKS", 1)
        patch.setattr(field_task, "WIDTH", 16)
        patch.setattr(field_task, "SHARD_CELLS", 256)
        patch.setattr(field_task, "MOST_PASSES", 40)
        patch.setattr(sequence_task, "WIDTH", 32)
        patch.setattr(sequence_task, "DEPTH", 2)
        patch.setattr(sequence_task, "SHARD_ROWS", 300)
        patch.setattr(sequence_task, "MOST_STEPS", 1200)
        yield
