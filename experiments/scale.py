"""How a search grows with rows, trials and cores, and what a Dask cluster costs.

Usage: python scale.py [rows] [trials] [cores] [cluster]
"""

import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import psutil
from benchmark import AUTOSTACK, measured
from synthetic import mixed_table

from autostack.search.store import SearchFolder, find_search

STACK = ["--models", "lightgbm_shallow,linear", "--folds", 3, "--trials", 1]


@contextmanager
def searched(frame, *options):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(Path(folder, "table.parquet"))
        run = measured([*AUTOSTACK, "search", "table.parquet", "--target", "label", *options], Path(folder))
        yield run, SearchFolder(find_search(None, Path(folder, "mlruns")))


def fit_seconds(search):
    return sum(block.costs.get("seconds", 0) for block in search.blocks)


def rows():
    for count in (10_000, 100_000, 1_000_000):
        with searched(mixed_table(count, 50), *STACK) as (run, search):
            fits = f"{fit_seconds(search):.1f} core-seconds of fits"
            print(f"{count:,} rows: {run['wall_s']:.1f} s, {run['peak_mb']:,.0f} MB, {fits}", flush=True)


def trials():
    with searched(mixed_table(300, 10), "--trials", 2_000) as (run, search):
        ends = [trial.metrics["elapsed"] for trial in search.trials]
        early, late = (statistics.median(b - a for a, b in pairwise(part)) for part in (ends[100:300], ends[-200:]))
        distinct = len({trial.spec for trial in search.trials})
        print(f"{distinct:,} different trials: {run['wall_s']:.0f} s, {run['peak_mb']:,.0f} MB")
        print(f"A trial took {early:.3f} s early and {late:.3f} s late", flush=True)


def cores():
    """The default search on 2 to 64 workers, as far as the machine has cores."""
    for count in (1_000, 20_000):
        found = set()
        for jobs in (jobs for jobs in (64, 32, 16, 8, 4, 2) if jobs <= psutil.cpu_count()):
            with searched(mixed_table(count, 20), "--jobs", jobs) as (run, search):
                found.add(tuple((trial.spec, trial.score) for trial in search.trials))
                print(f"{count:,} rows, {jobs} workers: {run['wall_s']:.1f} s, {fit_seconds(search):.0f} core-seconds")
        print(f"{len(found)} different results", flush=True)


def cluster():
    """The same search here and on two Dask workers."""
    from distributed import LocalCluster

    frame = mixed_table(20_000, 20)
    with searched(frame, "--trials", 20) as (local, _):
        print(f"Local: {local['wall_s']:.1f} s.")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
        with searched(frame, "--trials", 20, "--cluster", workers.scheduler_address) as (remote, _):
            print(f"Two Dask workers: {remote['wall_s']:.1f} s.")
        with workers.get_client() as client:
            start = time.perf_counter()
            for _ in range(100):
                client.submit(bytes, 1_000_000, pure=False).result()
            print(f"A task that returns 1 MB: {10 * (time.perf_counter() - start):.0f} ms.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rows, trials, cores, cluster)}
    for name in sys.argv[1:] or parts:
        parts[name]()
