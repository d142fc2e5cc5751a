"""Measure effective sample size (ESS) per CPU second on each workload, against NUTS samplers."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks import bayessurv_sampler, nuts, summaries, workloads
from benchmarks.harness import print_environment, print_header, print_row, run_in_subprocess

SAMPLERS = {
    "bayessurv": bayessurv_sampler.sample_workload,
    "numpyro": nuts.sample_numpyro,
    "nutpie": nuts.sample_nutpie,
}
DEFAULTS = {"chains": 2, "draws": 10_000, "seed": 1}
SETTINGS = {
    ("bayessurv", "tall-pl"): {"draws": 1000},
    ("numpyro", "pbc-lasso-pl"): {"draws": 20_000, "mass": "dense", "centred": True},
    ("numpyro", "pbc-lasso-fl"): {"draws": 20_000, "mass": "dense", "centred": True},
    ("numpyro", "pbc-nmig-pl"): {"draws": 80_000},
    ("numpyro", "pbc-nmig-fl"): {"draws": 50_000},
    ("numpyro", "pbc-pgm"): {"draws": 2000, "depth": 7, "pinned": True},
    ("numpyro", "tall-pl"): {"chains": 1, "draws": 2000},
    ("nutpie", "pbc-lasso-pl"): {"draws": 20_000, "mass": "low_rank", "centred": True},
    ("nutpie", "pbc-lasso-fl"): {"draws": 20_000, "mass": "low_rank", "centred": True},
    ("nutpie", "pbc-nmig-pl"): {"draws": 80_000},
    ("nutpie", "pbc-pgm"): {"draws": 2000, "depth": 7, "pinned": True},
    ("nutpie", "tall-pl"): {"chains": 1, "draws": 2000},
}


def measure_sampler(sampler, name, overrides):
    """Return the posterior summary and the cost of `sampler` on the workload `name`."""
    settings = DEFAULTS | SETTINGS.get((sampler, name), {}) | overrides
    draws, cost = SAMPLERS[sampler](workloads.load_workload(name), **settings)
    return summaries.summarise_draws(draws), cost


def run_benchmark(sampler, name, options):
    """Return the ESS per CPU second by kind of parameter, and the failed checks."""
    overrides = {
        option: value
        for option in ("draws", "seed")
        if (value := getattr(options, option)) is not None
    }
    table, cost = run_in_subprocess(measure_sampler, sampler, name, overrides)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        table.to_csv(options.save / f"{name}-{sampler}.csv", float_format="%.6g")
    failures = summaries.list_failed_checks(
        table, summaries.compute_reference_discrepancies(name, table)
    )
    return summaries.compute_min_ess(table) / cost["cpu_s"], failures


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks sampling", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES)
    parser.add_argument("--peers", nargs="*", choices=["numpyro", "nutpie"], default=["numpyro"])
    parser.add_argument("--draws", type=int, help="draws per chain, for all samplers")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--save", type=Path, help="a directory for the posterior summaries")
    return parser.parse_args()


def main():
    options = parse_arguments()
    peers, ratios, failed = options.peers, defaultdict(list), False
    print_environment(*peers)
    peer_columns = [column for peer in peers for column in (peer, "Ratio")]
    title = "Smallest bulk ESS per CPU second"
    print_header(title, "Workload", "Parameters", "bayessurv", *peer_columns, "Checks")
    for name in options.workloads:
        rates, failures = {}, {}
        for sampler in ("bayessurv", *peers):
            rates[sampler], failures[sampler] = run_benchmark(sampler, name, options)
        failed |= bool(failures["bayessurv"])
        checks = (
            "; ".join(
                f"{sampler}: {failure}" for sampler in failures for failure in failures[sampler]
            )
            or "pass"
        )
        for kind, rate in rates["bayessurv"].items():
            cells = []
            for peer in peers:
                ratio = rate / rates[peer][kind]
                is_valid = not failures["bayessurv"] and not failures[peer]
                cells += [rates[peer][kind], f"{ratio:.1f}" if is_valid else f"({ratio:.1f})"]
                ratios[peer, kind] += [ratio] if is_valid else []
            print_row(name, kind, rate, *cells, checks)
    if peers:
        title = "Ratios of the runs that pass (the others are in brackets above)"
        print_header(title, "Peer", "Parameters", "Workloads", "Smallest", "Median")
        for (peer, kind), values in ratios.items():
            if values:
                print_row(peer, kind, len(values), min(values), statistics.median(values))
    return int(failed)
