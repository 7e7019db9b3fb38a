"""The mean field. Blending it in shrinks an estimate that has little skill."""

from fullfield.methods.auto.experts.protocol import Prediction, Track, Untrained


class Mean(Untrained):
    name = "mean"

    def estimate(self, track: Track) -> Prediction:
        return Prediction()
