"""The reference log posterior of each workload, as a function of one unconstrained vector.

Every transformation is an exact change of variables, chosen to suit NUTS. `xp` is a namespace of
array functions, so that NumPy, JAX and PyTensor all evaluate the same code.
"""

from types import SimpleNamespace

import numpy as np
import scipy.special
from scipy.interpolate import BSpline

from benchmarks.workloads import NMIG

_ARRAY_FUNCTIONS = "exp log log1p abs sign sinh cosh cumsum logaddexp sqrt concatenate"


def build_namespace(module, special):
    return SimpleNamespace(
        erfc=special.erfc, **{k: getattr(module, k) for k in _ARRAY_FUNCTIONS.split()}
    )


NUMPY = build_namespace(np, scipy.special)


def build_spline_basis(x, lower, upper):
    """Evaluate the 22 cubic B-splines on 20 equidistant knots from `lower` to `upper`."""
    knots = lower + (upper - lower) / 19 * np.arange(-3, 23)
    return BSpline.design_matrix(np.asarray(x, float), knots, 3, extrapolate=True).toarray()


def decompose_random_walk(B, weight, order=2):
    """Split random-walk coefficients g = N c + R u into c (flat prior) and u ~ N(0, tau^2 I).

    Under `weight`, B N is orthonormal and B R is orthogonal to it. Returns N, R and the squared
    column norms of B R (`information`).
    """
    k = B.shape[1]
    G = B.T @ (weight[:, None] * B)
    N = np.vander(np.linspace(-1, 1, k), order, increasing=True)
    N = N @ np.linalg.inv(np.linalg.cholesky(N.T @ G @ N)).T
    R = np.linalg.pinv(np.diff(np.eye(k), order, axis=0))
    R -= N @ (N.T @ G @ R)
    information, V = np.linalg.eigh(R.T @ G @ R)
    return N, R @ V, information.clip(0)


class LogPosterior:
    """The log posterior of a workload.

    `centred` selects the centred parameterisation of the lasso coefficients. `pinned` fixes the
    null-space directions of the penalised Gaussian mixture (PGM) at 0.
    """

    def __init__(self, workload, centred=False, pinned=False):
        self.workload, self.centred, self.pinned = workload, centred, pinned
        t, self.event = workload.data.time.to_numpy(float), workload.data.event.to_numpy(float)
        self.standard_error = self.event.sum() ** -0.5
        self.information, self.report_matrices = {}, {}
        self._build_predictor()
        block_sizes = {"beta": len(workload.linear), "hyper": int(workload.prior != "flat")}
        if workload.likelihood == "pl":  # last row of each event's risk set (Breslow ties)
            self.risk_set_ends = (np.searchsorted(-t, -t, side="right") - 1)[self.event == 1]
        elif workload.likelihood == "fl":
            self._build_baseline(t)
        else:
            self._build_error(t)
            block_sizes["location_scale"] = 2
        for term, information in self.information.items():
            block_sizes["u", term], block_sizes["log_tau2", term] = len(information), 1
            block_sizes["null", term] = {
                workload.group: 0,
                "baseline": 2,
                "error": 0 if pinned else 2,
            }.get(term, 1)
        self.slices, self.size = {}, 0
        for key, n in block_sizes.items():
            self.slices[key] = slice(self.size, self.size + n)
            self.size += n

    def _build_predictor(self):
        workload, data = self.workload, self.workload.data
        weight = (self.event + self.event.mean()) / 2  # approximate information per row
        X = data[workload.linear].to_numpy(float)
        self.column_means = X.mean(0)
        columns = [X - self.column_means]
        for term in workload.splines:
            bounds = data[term].min(), data[term].max()
            B = build_spline_basis(data[term], *bounds)
            N, R, self.information[term] = decompose_random_walk(B, weight)
            T = np.c_[N[:, 1:], R]
            names, points = workload.compute_curve_points(term)
            columns.append((B - B.mean(0)) @ T)
            self.report_matrices[term] = (
                names,
                (build_spline_basis(points, *bounds) - B.mean(0)) @ T,
            )
        if workload.group:
            self.levels, self.group_index = np.unique(data[workload.group], return_inverse=True)
            self.information[workload.group] = np.bincount(self.group_index, weight)
        self.X = np.ascontiguousarray(np.hstack(columns))
        self.score = self.event @ self.X

    def _build_baseline(self, t):
        """Set up the midpoint rule on the union of the observed times and 190 equal steps."""
        grid, bounds = np.union1d(t, np.linspace(0, t.max(), 191)), (0, t.max())
        B = build_spline_basis(t, *bounds)
        N, R, self.information["baseline"] = decompose_random_walk(B, self.event)
        T = np.c_[N, R]
        self.interval_widths, self.last_interval = np.diff(grid), np.searchsorted(grid, t) - 1
        self.midpoint_basis, self.baseline_score = (
            build_spline_basis(grid[1:] - self.interval_widths / 2, *bounds) @ T,
            self.event @ B @ T,
        )
        self.offset = np.log(self.event.sum() / t.sum())
        names, points = self.workload.compute_baseline_points()
        self.report_matrices["baseline"] = names, build_spline_basis(points, *bounds) @ T

    def _build_error(self, t):
        self.y, self.mu = np.log(t), np.linspace(-4.5, 4.5, 31)
        normal = scipy.special.softmax(-(self.mu**2) / 2)
        self.N, self.R, self.information["error"] = decompose_random_walk(
            np.eye(31), self.event.sum() * normal, 3
        )

    # Each method below transforms its entries of `parameters` in place, and returns their log prior
    # density including the Jacobian.

    def _transform_flat(self, parameters, xp):
        parameters["beta"] = self.standard_error * parameters["beta"]
        return 0.0

    def _transform_lasso(self, parameters, xp):
        z, (shape, rate) = parameters["beta"], self.workload.lasso_hyperprior
        log_lambda = parameters["log_lambda"] = 2 + parameters["hyper"][0] / 3
        log_density = 2 * shape * log_lambda - rate * xp.exp(2 * log_lambda)
        if self.centred:
            parameters["beta"] = self.standard_error * z
            return (
                log_density
                + len(self.workload.linear) * log_lambda
                - xp.exp(log_lambda) * xp.abs(parameters["beta"]).sum()
            )
        # Standard normal to Laplace by inverse transform, so the density is smooth at 0.
        parameters["beta"] = -xp.sign(z) * xp.log(xp.erfc(xp.abs(z) / 2**0.5)) * xp.exp(-log_lambda)
        return log_density - (z**2).sum() / 2

    def _transform_nmig(self, parameters, xp):
        """Marginalise the indicators and psi^2, which gives a mixture of two Student t densities.

        The sinh transformation reduces the difference between their scales.
        """
        z, logit_omega = parameters["beta"], parameters["hyper"][0]
        parameters["log_omega"], log_complement = (
            -xp.logaddexp(0.0, -logit_omega),
            -xp.logaddexp(0.0, logit_omega),
        )
        beta = parameters["beta"] = 0.02 * xp.sinh(z)
        spike, slab = (
            p - np.log(s) / 2 - (NMIG["a"] + 0.5) * xp.log1p(beta**2 / (2 * NMIG["b"] * s))
            for p, s in ((log_complement, NMIG["v0"]), (parameters["log_omega"], NMIG["v1"]))
        )
        parameters["log_odds"] = slab - spike
        return (
            (xp.logaddexp(spike, slab) + xp.log(xp.cosh(z))).sum()
            + parameters["log_omega"]
            + log_complement
        )

    def _transform_smooth(self, parameters, xp, term):
        """Interpolate between non-centred (weak data) and centred (strong data) forms."""
        a, b = (1.0, 0.01) if term == "error" else (0.001, 0.001)
        u, log_tau2 = parameters["u", term], parameters["log_tau2", term][0] - 4
        shrinkage_factor = 1 / (1 + self.information[term] * xp.exp(log_tau2))
        parameters["u", term], parameters["log_tau2", term] = (
            u * xp.sqrt(shrinkage_factor) * xp.exp(log_tau2 / 2),
            log_tau2,
        )
        return (
            (xp.log(shrinkage_factor) - shrinkage_factor * u**2).sum() / 2
            - a * log_tau2
            - b * xp.exp(-log_tau2)
        )

    def _transform_error(self, parameters, xp):
        log_sigma = self.standard_error * parameters["location_scale"][1]
        parameters["intercept"], parameters["sigma"] = (
            8 + self.standard_error * parameters["location_scale"][0],
            xp.exp(log_sigma),
        )
        logits = -(self.mu**2) / 2 + parameters["u", "error"] @ self.R.T
        if not self.pinned:
            logits = logits + parameters["null", "error"] @ self.N[:, 1:].T
        unnormalised_weights = xp.exp(logits - logits.max())
        parameters["weights"] = unnormalised_weights / unnormalised_weights.sum()
        return -0.02 * log_sigma - 0.01 * xp.exp(-2 * log_sigma)

    def unpack_parameters(self, theta, xp):
        """Return the model parameters and the log prior at the unconstrained vector `theta`."""
        parameters = {term: theta[s] for term, s in self.slices.items()}
        log_density = {
            "flat": self._transform_flat,
            "lasso": self._transform_lasso,
            "nmig": self._transform_nmig,
        }[self.workload.prior](parameters, xp)
        for term in self.information:
            log_density += self._transform_smooth(parameters, xp, term)
        if self.workload.likelihood == "pgm":
            log_density += self._transform_error(parameters, xp)
        return parameters, log_density

    def _compute_mixture_log_likelihood(self, parameters, eta, xp):
        residuals = (self.y - parameters["intercept"] - eta) / parameters["sigma"]
        event_rows, censored_rows = (np.flatnonzero(self.event == e) for e in (1, 0))
        density = (
            xp.exp(-(((residuals[event_rows][:, None] - self.mu) / 0.2) ** 2) / 2)
            @ parameters["weights"]
        )
        survival = (
            xp.erfc((residuals[censored_rows][:, None] - self.mu) / (0.2 * 2**0.5))
            @ parameters["weights"]
        )
        return xp.log(density / parameters["sigma"]).sum() + xp.log(survival).sum()

    def compute_log_density(self, theta, xp):
        workload = self.workload
        parameters, log_density = self.unpack_parameters(theta, xp)
        coefficients = xp.concatenate(
            [parameters["beta"]]
            + [parameters[k, term] for term in workload.splines for k in ("null", "u")]
        )
        eta = coefficients @ self.X.T
        if workload.likelihood == "pgm":
            return log_density + self._compute_mixture_log_likelihood(parameters, eta, xp)
        log_density += (coefficients * self.score).sum()
        if workload.group:
            eta = eta + parameters["u", workload.group][self.group_index]
            log_density += (
                parameters["u", workload.group] * np.bincount(self.group_index, self.event)
            ).sum()
        if workload.likelihood == "pl":
            return log_density - xp.log(xp.cumsum(xp.exp(eta))[self.risk_set_ends]).sum()
        baseline_coefficients = xp.concatenate(
            [parameters["null", "baseline"], parameters["u", "baseline"]]
        )
        cumulative_hazard = xp.cumsum(
            self.interval_widths
            * xp.exp(self.offset + baseline_coefficients @ self.midpoint_basis.T)
        )
        return (
            log_density
            + (baseline_coefficients * self.baseline_score).sum()
            - (cumulative_hazard[self.last_interval] * xp.exp(eta)).sum()
        )

    def compute_quantities(self, theta, rng):
        """Return the reported quantities at the draw `theta`, by name."""
        workload, (parameters, _), quantities = (
            self.workload,
            self.unpack_parameters(theta, NUMPY),
            {},
        )

        def add_quantities(names, values):
            quantities.update(zip(names, values, strict=True))

        add_quantities([f"beta[{x}]" for x in workload.linear], parameters["beta"])
        for term, (names, A) in self.report_matrices.items():
            shift = (
                self.offset - self.column_means @ parameters["beta"] if term == "baseline" else 0
            )
            add_quantities(
                names, shift + A @ np.concatenate([parameters["null", term], parameters["u", term]])
            )
        if workload.group:
            add_quantities(
                [f"b[{workload.group}={k}]" for k in self.levels], parameters["u", workload.group]
            )
        quantities.update(
            {k: parameters[k] for k in ("log_lambda", "log_omega") if k in parameters}
        )
        quantities.update(
            {f"log_tau2[{term}]": parameters["log_tau2", term] for term in self.information}
        )
        if workload.prior == "nmig":  # draw the indicators from their full conditional
            slab = rng.logistic(size=len(workload.linear)) < parameters["log_odds"]
            add_quantities([f"incl[{x}]" for x in workload.linear], slab.astype(float))
        if workload.likelihood == "pgm":
            mean = parameters["weights"] @ self.mu
            quantities["error_mean"] = parameters["intercept"] + parameters["sigma"] * mean
            quantities["error_sd"] = parameters["sigma"] * np.sqrt(
                parameters["weights"] @ (self.mu - mean) ** 2 + 0.04
            )
        return quantities

    def compute_named_draws(self, theta, seed):
        rng = np.random.default_rng(seed)
        rows = [self.compute_quantities(x, rng) for x in theta.reshape(-1, self.size)]
        return {k: np.reshape([r[k] for r in rows], theta.shape[:2]) for k in rows[0]}
