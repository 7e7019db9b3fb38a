import signal

import numpy as np
import pytest
from flows import turbulence, wake

import fullfield as ff
from fullfield.io.stopping import SIGNALS


@pytest.fixture(scope="session", autouse=True)
def commands_heed_signals():
    """Under nohup, they would inherit that a signal is ignored. A handler is not inherited."""
    for number in SIGNALS:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def no_network_unless_asked():
    """Each pilot takes seconds to compile, so the tests of the networks state their effort."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fullfield.api.fitting.DEFAULT_EFFORT", "quick")
        yield


@pytest.fixture(scope="session")
def train():
    return wake(np.arange(90) * 0.2)


@pytest.fixture(scope="session")
def later():
    return wake(30 + np.arange(80) * 0.2)


@pytest.fixture(scope="session")
def lattice(train):
    return ff.Sensors.every(train, "x=5,y=4")


@pytest.fixture(scope="session")
def model(train, lattice):
    return ff.fit(train, lattice)


@pytest.fixture(scope="session")
def readings(later, lattice):
    return ff.sample(later, lattice)


@pytest.fixture(scope="session")
def eddies():
    """A model of random eddies, with unseen fields and their readings."""
    data = turbulence(700)
    sensors, test = ff.Sensors.every(data, "x=6,y=4"), data.isel(time=slice(400, None))
    return ff.fit(data.isel(time=slice(400)), sensors), test, ff.sample(test, sensors)
