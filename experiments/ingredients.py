"""What each ingredient adds: test error without it, from the cached blocks of finished searches.

Usage: python experiments/ingredients.py SUITE KEPT [SUITE KEPT ...], where KEPT was benchmark.py's --keep
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from suite_summary import geometric_mean, markdown

from autostack.crossfit.loop import mean_prediction
from autostack.data.reading import as_table
from autostack.meta.learners import METAS
from autostack.search.store import SearchFolder, find_search
from autostack.search.trial import widest_trial
from autostack.stack.levels import Stacking
from autostack.stack.spec import StackSpec, split_member
from autostack.workflow.project import Project

GENERATED = {"arithmetic", "pair_means", "crosses", "axes", "vicinity"}
WITHOUT = {
    "LightGBM": lambda learner: learner.family == "lightgbm",
    "networks": lambda learner: learner.family == "mlp",
    "Gaussian processes": lambda learner: learner.family == "gaussian_process",
    "sums of kernels": lambda learner: learner.params.get("terms", 1) > 1,
    "forests": lambda learner: learner.family == "extra_trees",
    "linear and additive models": lambda learner: learner.family == "linear",
    "discriminant analysis": lambda learner: learner.family == "discriminant",
    "generated features": lambda learner: bool(GENERATED & set(learner.view)),
    "log targets": lambda learner: learner.log_target,
}


class Restacker:
    """A finished search's blocks, with their predictions for the test rows."""

    def __init__(self, search, test_file):
        self.folder = SearchFolder(find_search(None, search / "mlruns"))
        self.project, test = Project.open(self.folder), as_table(test_file)
        self.data, self.catalog = self.project.problem.dataset, self.project.catalog(self.folder.blocks)
        self.evaluator, self.rows = self.project.evaluator(self.catalog), self.project.problem.schema.conform(test)
        self.y = self.data.task.encode(test.frame[self.data.task.target], test).astype(self.data.y.dtype)
        with self.project.runner(self.folder, jobs=1) as runner:
            self.evaluator.load(self.catalog.done(), runner)
            self.new = {each.key: mean_prediction(runner.models(each, {}), self.rows) for each in self.catalog.done()}

    def on_test(self, member, folds):
        return np.mean([self.new[block.key] for block in self.catalog.blocks_in({member: folds})], axis=0)

    def error(self, predictions):
        metric, known = self.project.problem.metric, (self.y >= 0) | (not self.data.task.classifies)
        score = metric.score(self.data.task, self.y[known], predictions[known])
        return 1 - score if metric.maximise else score

    def stacked(self, spec):
        oof = [self.evaluator.member_oof(*member) for member in spec.members.items()]
        upper = Stacking.of(spec, METAS[spec.meta], self.data, oof).fit()
        return self.error(upper.predict(self.rows, [self.on_test(*member) for member in spec.members.items()]))


def variants(search, test_file):
    """Each variant's test error over that of the widest stack, and whether every preset was fitted."""
    found = Restacker(search, test_file)
    catalog, widest = found.catalog, widest_trial(found.folder.trials).spec
    members, presets = widest.members, found.project.learners

    def without(excluded):
        kept = {name: folds for name, folds in members.items() if not excluded(catalog.learner(split_member(name)[0]))}
        return found.stacked(StackSpec.of(kept or members))

    first_fits = {block.learner: block.folds for block in catalog.done()[::-1] if block.learner in presets}
    single = min(members.items(), key=lambda member: found.evaluator.scorer.loss(found.evaluator.member_oof(*member)))
    errors = {
        "The search's winner": found.stacked(found.folder.winner.spec),
        "The presets, each fitted once": found.stacked(StackSpec.of(first_fits)),
        "Without tuned members": without(lambda learner: learner.name not in presets),
        "The best single learner": found.error(found.on_test(*single)),
        "A plain average": found.error(np.mean([found.on_test(*member) for member in members.items()], axis=0)),
        **{
            f"Under `{meta}`": found.stacked(StackSpec.of(members, meta=meta)) for meta in ("blend", "greedy", "linear")
        },
        **{f"Without {name}": without(excluded) for name, excluded in WITHOUT.items()},
    }
    base = found.stacked(widest)
    return {name: error / base for name, error in errors.items()}, len(first_fits) / len(presets)


def main(*folders):
    tables = [
        (kept / name, suite / name / "test.csv")
        for suite, kept in zip(folders[::2], folders[1::2], strict=True)
        for name in json.loads((suite / "suite.json").read_text())
        if (kept / name).exists()
    ]
    results, fitted = zip(*Parallel(-1)(delayed(variants)(*table) for table in tables), strict=True)
    ratios = pd.DataFrame(results).agg([geometric_mean, "min", "max"]).T.map("{:.3f}".format)
    print(markdown(ratios.set_axis(["Error ratio", "Best table", "Worst table"], axis=1).reset_index(names="Stack")))
    winners = {kept.name: each["The search's winner"] for (kept, _), each in zip(tables, results, strict=True)}
    print("Winners over 2% behind their widest stack:", {name: each for name, each in winners.items() if each > 1.02})
    print(f"{len(tables)} tables. The median search fitted {np.median(fitted):.0%} of the presets.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
