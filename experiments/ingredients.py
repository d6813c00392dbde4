"""What each ingredient adds: test loss without it, from the cached blocks of finished searches.

Usage: python experiments/ingredients.py SUITE KEPT, where KEPT was benchmark.py's --keep
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from suite_summary import geometric_mean, markdown

from autostack.crossfit.loop import common_step, mean_prediction
from autostack.data.reading import as_table
from autostack.learners.presets import PRESETS
from autostack.meta.learners import METAS
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial
from autostack.stack.levels import Stacking
from autostack.stack.spec import StackSpec, split_member
from autostack.workflow.project import Project

GENERATED = {"arithmetic", "pair_means", "axes", "vicinity"}
WITHOUT = {
    "LightGBM": lambda learner: learner.family == "lightgbm",
    "XGBoost": lambda learner: learner.family == "xgboost",
    "networks": lambda learner: learner.family == "mlp",
    "Gaussian processes": lambda learner: learner.family == "gaussian_process",
    "forests": lambda learner: learner.family in ("extra_trees", "random_forest"),
    "SVMs, neighbours and naive Bayes": lambda learner: learner.family in ("svm", "knn", "naive_bayes"),
    "linear and additive models": lambda learner: learner.family == "linear",
    "generated features": lambda learner: bool(GENERATED & set(learner.view)),
    "log targets": lambda learner: learner.log_target,
}


def variants(search, test_file):
    folder = SearchFolder.find(None, search / "mlruns")
    project, winner = Project.open(folder), chosen_trial(folder).spec
    data, catalog, test = project.problem.dataset, project.catalog(folder.blocks), as_table(test_file)
    evaluator, rows = project.evaluator(catalog), project.problem.schema.conform(test)
    y = data.task.encode(test.frame[data.task.target]).astype(data.y.dtype)
    everything = list(catalog.members(winner.folds).values())
    new, flattery = {}, []
    with project.runner(folder, jobs=1) as runner:
        for block in [block for member in everything for block in catalog.blocks_of(member, winner.folds)]:
            order = runner.order(block, project.learner(block.learner))
            fits = [future.result() for future in order.futures]
            evaluator.add(block, runner.collect(order))
            new[block.key] = mean_prediction(runner.models(block, {}), rows)
            if step := common_step(fits):
                ratio = sum(min(fit.losses) for fit in fits) / sum(fit.losses[fit.checkpoint(step)] for fit in fits)
                flattery.append(ratio ** (1 if data.task.classifies else 0.5))

    def on_test(member):
        return np.mean([new[block.key] for block in catalog.blocks_of(member, winner.folds)], axis=0)

    def loss(predictions):
        return (
            project.problem.metric.score(data.task, y[y >= 0], predictions[y >= 0])
            if data.task.classifies
            else project.problem.metric.score(data.task, y, predictions)
        )

    def stacked(members, **options):
        spec = StackSpec(tuple(members), winner.folds, **options)
        top = Stacking(
            spec, METAS[spec.meta], data, [evaluator.member_oof(member, spec.folds) for member in spec.models]
        ).fit()
        return loss(top.predict(rows, [on_test(member) for member in spec.models]))

    def validated(spec):
        return evaluator.scorer.loss(evaluator.cross_validate(spec)[0])

    random, metas = np.random.default_rng(0), ["blend", "pool", "greedy", "linear"]
    drawn = [
        StackSpec(
            tuple(random.choice(everything, random.integers(1, len(everything) + 1), replace=False).tolist()),
            winner.folds,
            meta=random.choice(metas),
        )
        for _ in range(50)
    ]
    lucky = min(drawn, key=validated)
    single = min(everything, key=lambda member: evaluator.scorer.loss(evaluator.member_oof(member, winner.folds)))
    base = stacked(everything)
    results = {
        "The search's winner": stacked(
            winner.models, meta=winner.meta, passthrough=winner.passthrough, levels=winner.levels
        ),
        "The best of 50 random stacks": stacked(lucky.models, meta=lucky.meta),
        "The best single learner": loss(on_test(single)),
        "A plain average of everything": loss(np.mean([on_test(member) for member in everything], axis=0)),
        **{f"Everything under `{meta}`": stacked(everything, meta=meta) for meta in METAS if meta != "blend"},
        "Without further seeds": stacked(split_member(member)[0] for member in everything),
    }
    for name, excluded in WITHOUT.items():
        results[f"Without {name}"] = stacked(
            [member for member in everything if not excluded(PRESETS[split_member(member)[0]])] or everything
        )
    return {name: value / base for name, value in results.items()}, geometric_mean(flattery)


def main(suite, kept):
    names = [name for name in json.loads((suite / "suite.json").read_text()) if (kept / name).exists()]
    results = Parallel(-1)(delayed(variants)(kept / name, suite / name / "test.csv") for name in names)
    ratios = pd.DataFrame([ratios for ratios, _ in results]).agg([geometric_mean, "min", "max"]).T.map("{:.3f}".format)
    print(markdown(ratios.set_axis(["Loss ratio", "Best table", "Worst table"], axis=1).reset_index(names="Stack")))
    flattery = 1 - np.array([each for _, each in results])
    print(f"Per-fold stopping would lower OOF losses by {flattery.mean():.1%}, at most {flattery.max():.1%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
