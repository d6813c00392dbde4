"""How long the default search would take on more workers than this machine has. See docs/scaling.md.

The real search runs again on its cache, and each worker's job is replaced by a wait as long as the job first took.
"""

import contextlib
import tempfile
import time

from synthetic import mixed_table

from autostack import AutoStackClassifier
from autostack.crossfit.runner import Runner
from autostack.search.loop import SCORING_SLOTS

TABLE = mixed_table(20_000, 20)
scored = {}  # by stack: its predictions and the seconds they took
fitted = {}  # the seconds of each fit that this replay has waited for
fit_or_read = Runner._fit


def search(workers):
    start = time.perf_counter()
    model = AutoStackClassifier(jobs=workers, name=f"on-{workers}", verbose=False)  # a used name would only resume
    model.fit(TABLE.drop(columns="label"), TABLE.label)
    return time.perf_counter() - start, [trial["score"] for trial in model.summary_["trials"]]


def replayed_fit(runner, pending, job, timeout):
    if runner.cache.read(pending.block.key, job.fold) is None:  # prefetched in vain, and taken to last to the end
        while not runner._executor._closed:
            time.sleep(0.05)
        return None
    fit = fit_or_read(runner, pending, job, timeout)
    if (pending.block.key, job.fold) not in fitted:
        fitted[pending.block.key, job.fold] = fit.costs["seconds"]
        time.sleep(fit.costs["seconds"])
    return fit


def replayed_call(runner, job):
    if (spec := job.args[0].args[0]) not in scored:
        scored[spec] = job(runner.data)
    return runner._start(lambda: time.sleep(scored[spec][1]) or scored[spec])


def main():
    seconds, scores = search(2)
    print(f"2 workers, measured: {seconds:.1f} s", flush=True)
    Runner.call = replayed_call
    search(SCORING_SLOTS)  # notes what scoring each stack takes
    Runner._fit = replayed_fit
    for workers in (8, 16, 32, 64):
        fitted.clear()
        seconds, again = search(workers)
        print(f"{workers} workers, computed: {seconds:.1f} s; the same trials: {again == scores}", flush=True)
    print(f"{len(fitted)} fits took {sum(fitted.values()):.0f} core-seconds; the longest, {max(fitted.values()):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
