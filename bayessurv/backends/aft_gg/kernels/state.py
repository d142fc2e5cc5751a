"""The likelihood data and the state of one chain.

Row i has the error v = t exp(-eta), with eta centred, and v ~ Gamma(shape, rate) of its cluster.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gamma, gammaincc

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.backends.aft_gg.base_measure import BaseRates, compute_base_log_prior
from bayessurv.backends.aft_gg.kernels.row_tile import MAX_TILE_ROWS, RowTile, create_row_tile
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.limits import MAX_CLUSTERS

# Indices into `GammaMixtureWorkspace.real_state`. EVENT_ETA is the events' mean eta when the atoms
# were drawn, and the last two locate the points of monitoring.py.
SIGMA, MASS, AUXILIARY, EVENT_ETA, RESIDUAL_MEAN, RESIDUAL_DEVIATION = map(np.int64, range(6))
# Indices into `GammaMixtureWorkspace.integer_state`.
CLUSTER_COUNT, SIGMA_INDEX, BASE_INDEX, IS_INITIALISED = (np.int64(index) for index in range(4))
# Indices into `JumpMeasure.counts`, and the columns of `JumpMeasure.atoms`.
ATOM_COUNT, PROPOSAL_STOP = map(np.int64, range(2))
JUMP, SHAPE, LOG_RATE = map(np.int64, range(3))

TILE_SIZE = np.int64(32)  # rows whose kernels the Polya urn evaluates together
MIN_JUMP = 0.5  # of an atom, on the scale where one row contributes 1
MAX_ATOMS = 128
BIN_KINDS, BIN_CELLS = 16, 256

_MAX_URN_ROWS = 200  # up to which the Polya urn alone is faster, if G0 is fixed
_MAX_EXACT_WIDTH = 1e-6  # of an interval in log time whose probability is taken from the density


class BaseMeasure(NamedTuple):
    """G0: shape ~ Gamma(omega1, rate gamma1) and rate ~ Gamma(omega2, rate gamma2).

    `log_normaliser` is log(gamma1^omega1 / (Gamma(omega1) Gamma(omega2))).
    """

    omega1: float
    omega2: float
    gamma1: float
    gamma2: float
    log_gamma2: float
    log_normaliser: float


class ProcessPrior(NamedTuple):
    """The prior of the partition.

    `sigmas` is the support of the discount, with log probabilities `log_prior`. The mass of a
    Dirichlet process is Gamma(mass_shape, rate mass_rate) if `mass_shape` is positive, and fixed
    otherwise. `atom_rates` is the expected number of unallocated atoms per unit mass, by sigma.
    """

    sigmas: FloatArray
    log_prior: FloatArray
    eta: float
    mass_shape: float
    mass_rate: float
    atom_rates: FloatArray


class AtomSet(NamedTuple):
    """The fields of a `JumpMeasure` that a proposal uses."""

    counts: IntArray
    atoms: FloatArray
    is_removed: BoolArray


class JumpMeasure(NamedTuple):
    """The atoms of jumps.py, and scratch arrays. Without atoms, the coefficients use the labels.

    The first `counts[ATOM_COUNT]` rows of `atoms` are the state. Those from there to
    `counts[PROPOSAL_STOP]` are proposed in place of the ones that `is_removed` marks.
    """

    counts: IntArray
    atoms: FloatArray
    is_removed: BoolArray
    saved_atoms: FloatArray
    cluster_of_atom: IntArray
    tile: RowTile
    probabilities: FloatArray  # by atom and row of the tile
    total: FloatArray
    slope: FloatArray
    bin_of_key: IntArray
    key_of_bin: IntArray


class GammaMixtureWorkspace(NamedTuple):
    """The latent state and the scratch arrays of one chain.

    The first `integer_state[CLUSTER_COUNT]` entries of the per-cluster arrays are in use.
    """

    real_state: FloatArray
    integer_state: IntArray
    # One entry per row that is censored on one side: see imputation.py.
    error_variance: FloatArray
    jacobian: FloatArray
    # One entry per row.
    latent_coordinate: FloatArray
    error_slope: FloatArray
    log_jacobian_gradient: FloatArray
    log_v: FloatArray
    v: FloatArray
    event_errors: FloatArray
    label: IntArray
    atom_label: IntArray
    member_rows: IntArray  # the rows that a split-merge move allocates
    member_side: IntArray  # the side of each of those rows, 0 or 1
    # One entry per cluster, and one for a proposed cluster.
    cluster_size: FloatArray
    jump: FloatArray
    sum_v: FloatArray
    sum_log_v: FloatArray
    shape: FloatArray
    log_rate: FloatArray
    rate: FloatArray
    log_normaliser: FloatArray
    cluster_scratch: FloatArray
    new_label: IntArray
    # Kernel densities of one tile of rows, for each cluster.
    log_kernels: FloatArray
    kernels: FloatArray
    measure: JumpMeasure


class GammaMixtureLikelihood(NamedTuple):
    """The likelihood of log times, where that of row i is between `lower[i]` and `upper[i]`.

    The rows are sorted by the width of that interval, the first `exact_count` are exact, and the
    first `narrow_count` are narrower than any kernel. The last rows are censored on one side: at
    `censoring_bound`, on the right if `censoring_sign` is 1 and on the left if it is -1. Row i
    reads `eta[predictor_index[i]]`, so a weighted row is represented by repeated rows.
    `event_weight` averages eta over the rows with an event.

    An update of the atoms has `step_count` steps, with the bin width in `bin_widths` for each G0.
    If `step_count` is 0, there are no atoms.

    If `is_base_uncentred`, G0 describes the error where the uncentred eta is 0, and the `row_count`
    entries of eta are followed by the constant that centring subtracted. The next `alpha_count`
    entries are coefficients with the prior exp(-coefficient) ~ Gamma(alpha_shape, rate alpha_rate).
    """

    lower: FloatArray
    upper: FloatArray
    censoring_bound: FloatArray
    censoring_sign: FloatArray
    predictor_index: IntArray
    row_count: int
    exact_count: int
    narrow_count: int
    event_weight: FloatArray
    base_parameters: FloatArray  # the fields of a BaseMeasure, one row per value of G0
    base_log_prior: FloatArray
    process: ProcessPrior
    is_base_uncentred: bool
    alpha_count: int
    alpha_shape: float
    alpha_rate: float
    step_count: int
    bin_widths: FloatArray
    work: GammaMixtureWorkspace


def build_base_measure(prior: NGG, gamma1: float, gamma2: float) -> BaseMeasure:
    omega1, omega2 = prior.omega
    log_normaliser = omega1 * math.log(gamma1) - math.lgamma(omega1) - math.lgamma(omega2)
    return BaseMeasure(omega1, omega2, gamma1, gamma2, math.log(gamma2), log_normaliser)


def _create_jump_measure() -> JumpMeasure:
    slot_count = 2 * MAX_ATOMS
    return JumpMeasure(
        counts=np.zeros(2, np.int64),
        atoms=np.zeros((slot_count, 3)),
        is_removed=np.zeros(slot_count, bool),
        saved_atoms=np.zeros((MAX_ATOMS, 3)),
        cluster_of_atom=np.zeros(MAX_ATOMS, np.int64),
        tile=create_row_tile(),
        probabilities=np.zeros((slot_count, MAX_TILE_ROWS)),
        total=np.zeros(MAX_TILE_ROWS),
        slope=np.zeros(MAX_TILE_ROWS),
        bin_of_key=np.zeros(BIN_KINDS * BIN_CELLS, np.int64),
        key_of_bin=np.zeros(MAX_TILE_ROWS, np.int64),
    )


def _compute_atom_rates(sigmas: FloatArray) -> FloatArray:
    """Integrate s^(-1 - sigma) e^-s / Gamma(1 - sigma) from MIN_JUMP. Sigma 0 is not updated."""
    boundary_term = MIN_JUMP**-sigmas * math.exp(-MIN_JUMP) / gamma(1 - sigmas)
    return np.asarray((boundary_term - gammaincc(1 - sigmas, MIN_JUMP)) / np.maximum(sigmas, 1e-4))


def _choose_step_count(interval_widths: FloatArray, base_count: int) -> int:
    """Return the steps of an update of the atoms, in proportion to the cost of the rows."""
    row_count = len(interval_widths)
    if row_count <= _MAX_URN_ROWS and base_count == 1:
        return 0
    row_costs = np.select([interval_widths == 0, interval_widths == np.inf], [1, 2], default=4)
    return min(30 + row_count // 2, 200) + min(int(row_costs.sum()) // 7, 2000)


def _choose_bin_widths(row_count: int, mean_shapes: FloatArray, sd: float) -> FloatArray:
    """Return a fraction of the typical kernel's sd for each G0.

    The error of the binned log-likelihood grows as sqrt(`row_count`) times the squared width.
    """
    kernel_sds = np.minimum((1 + mean_shapes) ** -0.5, sd / 2)
    return np.asarray(0.6 * min(1000 / row_count, 1) ** 0.25 * kernel_sds)


def build_gamma_mixture_likelihood(
    prior: NGG,
    base_rates: BaseRates,
    lower: FloatArray,
    upper: FloatArray,
    multiplicities: IntArray,
    sd: float,
    alpha_count: int = 0,
) -> GammaMixtureLikelihood:
    """Build the likelihood of the log time intervals from `lower` to `upper`.

    Row i is repeated `multiplicities[i]` times. Initially all rows are in one cluster, whose log
    errors have a standard deviation of about `sd`.
    """
    is_one_sided = np.isinf(lower) | np.isinf(upper)
    order = np.argsort(upper - lower, kind="stable")
    event_counts = multiplicities * (upper < np.inf)
    predictor_index = np.repeat(order, multiplicities[order])
    lower, upper = lower[predictor_index], upper[predictor_index]
    is_one_sided = is_one_sided[predictor_index]
    censoring_sign = np.where(upper == np.inf, 1.0, -1.0)[is_one_sided]
    censoring_bound = np.maximum(np.where(upper == np.inf, lower, upper), -1e300)[is_one_sided]
    n, widths = len(predictor_index), upper - lower
    base_parameters = np.array([build_base_measure(prior, *rates) for rates in base_rates])
    sigmas, log_prior = prior.compute_discount_prior()
    sigma_index = int(np.searchsorted(np.cumsum(np.exp(log_prior)), 0.5))
    mass_shape, mass_rate = prior.mass if isinstance(prior.mass, tuple) else (0.0, 1.0)
    mass = (
        prior.mass
        if isinstance(prior.mass, float)
        else sigmas[sigma_index] * (prior.eta + 1) or 1.0
    )
    latent_coordinate = np.empty(n)
    latent_coordinate[~is_one_sided] = (lower[~is_one_sided] + upper[~is_one_sided]) / 2
    latent_coordinate[is_one_sided] = np.where(
        censoring_bound > -1e300, censoring_sign * censoring_bound, 0.0
    )
    slot_count = min(n, MAX_CLUSTERS) + 1
    work = GammaMixtureWorkspace(
        real_state=np.array([sigmas[sigma_index], mass, 1.0, 0.0, 0.0, 0.0]),
        integer_state=np.array([1, sigma_index, min(2, len(base_rates) - 1), 0]),
        error_variance=np.full(len(censoring_sign), sd**2),
        jacobian=np.ones(len(censoring_sign)),
        latent_coordinate=latent_coordinate,
        error_slope=np.ones(n),
        log_jacobian_gradient=np.zeros(n),
        log_v=np.zeros(n),
        v=np.zeros(n),
        event_errors=np.zeros(n),
        label=np.zeros(n, np.int64),
        atom_label=np.zeros(n, np.int64),
        member_rows=np.zeros(n, np.int64),
        member_side=np.zeros(n, np.int64),
        cluster_size=np.zeros(slot_count),
        jump=np.zeros(slot_count),
        sum_v=np.zeros(slot_count),
        sum_log_v=np.zeros(slot_count),
        shape=np.zeros(slot_count),
        log_rate=np.zeros(slot_count),
        rate=np.zeros(slot_count),
        log_normaliser=np.zeros(slot_count),
        cluster_scratch=np.zeros(slot_count),
        new_label=np.zeros(slot_count, np.int64),
        log_kernels=np.zeros(slot_count * TILE_SIZE),
        kernels=np.zeros(slot_count * TILE_SIZE),
        measure=_create_jump_measure(),
    )
    work.cluster_size[0], work.shape[0] = n, 1 / sd**2
    process = ProcessPrior(
        sigmas, log_prior, prior.eta, mass_shape, mass_rate, _compute_atom_rates(sigmas)
    )
    bin_widths = _choose_bin_widths(n, prior.omega[0] / base_parameters[:, 2], sd)
    alpha_prior = prior.alpha_prior or (0.0, 0.0)
    row_fields = lower, upper, censoring_bound, censoring_sign, predictor_index, len(multiplicities)
    return GammaMixtureLikelihood(
        *row_fields,
        int(np.sum(widths < _MAX_EXACT_WIDTH)),
        int(np.sum(widths < max(bin_widths[-1], _MAX_EXACT_WIDTH))),
        event_counts / max(int(event_counts.sum()), 1),
        base_parameters,
        compute_base_log_prior(base_rates),
        process,
        not prior.center,
        alpha_count,
        *alpha_prior,
        _choose_step_count(widths, len(base_rates)),
        bin_widths,
        work,
    )
