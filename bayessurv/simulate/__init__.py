"""The simulation designs of Konrath (2013) and of Argiento, Guglielmi and Pievatolo."""

from bayessurv.simulate.designs import bed, crr, gamma_mixture, wide
from bayessurv.simulate.true_models import Truth, truth

__all__ = ["Truth", "bed", "crr", "gamma_mixture", "truth", "wide"]
