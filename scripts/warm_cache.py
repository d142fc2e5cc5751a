"""Compile the sampler of each likelihood into Numba's cache."""

import warnings

import bayessurv as bs
from bayessurv.model.backend import Backend


def compile_sampler(fitting_function) -> None:
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    veteran = bs.datasets.load("veteran")
    fitting_function("Surv(time, status) ~ karno", veteran, chains=1, tune=20, draws=20, seed=1)


if __name__ == "__main__":
    for backend_class in Backend.__subclasses__():
        compile_sampler(getattr(bs, backend_class.function_name))
