"""Reference samplers: NUTS on the reference log posterior, with NumPyro or nutpie."""

import time

import numpy as np

from benchmarks.log_posterior import LogPosterior, build_namespace

TUNE = 1000
TARGET_ACCEPTANCE = 0.8


def sample_numpyro(workload, chains, draws, seed, mass="diag", depth=10, **options):
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    jax.config.update("jax_enable_x64", True)
    model, xp = LogPosterior(workload, **options), build_namespace(jnp, jax.scipy.special)
    init, step = hmc(lambda theta: -model.compute_log_density(theta, xp), algo="NUTS")

    def scan_step(state, _):
        state = step(state)
        return state, (state.z, state.diverging, state.num_steps)

    def run_chain(key, initial_point):
        state = init(
            initial_point,
            TUNE,
            dense_mass=mass == "dense",
            target_accept_prob=TARGET_ACCEPTANCE,
            max_tree_depth=depth,
            rng_key=key,
        )
        return jax.lax.scan(scan_step, state, length=TUNE + draws)[1]

    keys = jax.random.split(jax.random.PRNGKey(seed), chains)
    initial_points = np.random.default_rng(seed).uniform(-0.5, 0.5, (chains, model.size))
    compile_start = time.process_time()
    compiled = jax.jit(run_chain).lower(keys[0], initial_points[0]).compile()
    sampling_start = time.process_time()
    runs = [
        jax.block_until_ready(compiled(*pair)) for pair in zip(keys, initial_points, strict=True)
    ]
    cost = {
        "cpu_s": time.process_time() - sampling_start,
        "compile_s": sampling_start - compile_start,
    }
    theta, diverging, steps = (np.stack(x) for x in zip(*runs, strict=True))
    cost["divergences"] = int(diverging[:, TUNE:].sum())
    cost["warmup_fraction"] = steps[:, :TUNE].sum() / steps.sum()
    return model.compute_named_draws(theta[:, TUNE:], seed), cost


def sample_nutpie(workload, chains, draws, seed, mass="diag", depth=10, **options):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    model = LogPosterior(workload, **options)
    compile_start = time.process_time()
    with pm.Model() as graph:
        pm.Potential(
            "logp",
            model.compute_log_density(pm.Flat("theta", shape=model.size), build_namespace(pt, pt)),
        )
    compiled = nutpie.compile_pymc_model(graph, backend="numba")
    sampling_start = time.process_time()
    trace = nutpie.sample(
        compiled,
        draws=draws,
        tune=TUNE,
        chains=chains,
        cores=1,
        seed=seed,
        progress_bar=False,
        low_rank_modified_mass_matrix=mass == "low_rank",
        target_accept=TARGET_ACCEPTANCE,
        maxdepth=depth,
    )
    cost = {
        "cpu_s": time.process_time() - sampling_start,
        "compile_s": sampling_start - compile_start,
    }
    cost["divergences"] = int(trace.sample_stats["diverging"].sum())
    return model.compute_named_draws(trace.posterior["theta"].values, seed), cost
