"""What every option means, written once for the command line's help and for the Python docstrings."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    metavar: str  # empty for a switch
    python: str  # its type, as a docstring gives it
    text: str
    default: str = ""  # what leaving it out means, where that needs saying

    @property
    def help(self) -> str:
        return f"{self.text} [default: {self.default}]" if self.default else self.text


_TABLE = "DataFrame, array, list of dicts, dict or path"
OPTIONS = {
    # A search
    "target": Option("COL", "str", "The column to predict."),
    "trials": Option("N", "int", "The number of trials, counting those of earlier runs.", "50, unless a time is given"),
    "time": Option("SECONDS", "float", "A limit on the whole run, in seconds."),
    "name": Option("NAME", "str", "The search's name.", "made from the file and the target"),
    "task": Option("TASK", "str", "binary, multiclass, classification or regression.", "inferred"),
    "metric": Option(
        "METRIC",
        "str, callable or scorer",
        "What to optimise: log_loss, roc_auc, accuracy, f1, rmse, mae, poisson_deviance and others, the name of a "
        "scikit-learn scorer, or a function of your own (module:function).",
        "log_loss or rmse",
    ),
    "positive": Option("LABEL", "label", "The positive one of two classes.", "1, true or yes; else the rare class"),
    "drop": Option("COL", "list of str", "A column to leave out."),
    "type": Option(
        "COL=TYPE",
        "dict",
        "A column's type: number, category, boolean, date, date-dmy, date-mdy, date-ymd, text or identifier.",
        "inferred",
    ),
    "sep": Option("S", "str", "What separates the cells of a text file: one character, tab or space.", "detected"),
    "validation": Option(
        "auto|random",
        "{'auto', 'random'}",
        "auto looks for copies, entities and drift, and makes the folds to suit. random always shuffles the rows.",
        "auto",
    ),
    "group": Option("COL", "str", "Keep the rows that share a value of this column in one fold."),
    "order_by": Option("COL", "str", "Validate forward in time along this column."),
    "gap": Option(
        "SPAN",
        "str or float",
        "Time to leave between training and held-out rows: 7d, 2w or 12h, or a number if the time is one.",
    ),
    "fold_column": Option("COL", "str", "Take each row's fold from this column."),
    "weight": Option("COL", "str", "The column that holds the sample weights."),
    "exposure": Option("COL", "str", "The time or volume that each row's count or amount is in proportion to."),
    "monotone": Option(
        "COL=up|down", "dict", "The prediction, or the positive class's probability, only moves this way with COL."
    ),
    "test": Option("FILE", _TABLE, "New rows to predict with the winner, and to score if they have the target."),
    "models": Option(
        "A,B",
        "list",
        "The base learners: families, presets, default, or your own estimators (module:object).",
        "default",
    ),
    "metas": Option(
        "A,B", "list", "The meta-learners: pool, blend, greedy, linear, lightgbm, forest or your own.", "all six"
    ),
    "folds": Option("3,5,10", "int or list of int", "The fold counts to search.", "3, 5 and 10"),
    "levels": Option(
        "2,3,4", "int or list of int", "The depths to search; 2 is base learners and a meta-learner.", "all"
    ),
    "sampler": Option(
        "tpe|random",
        "str or Optuna sampler",
        "What chooses the trials: tpe, random or your own (module:object).",
        "tpe",
    ),
    "external": Option("NAME=FILE", "dict", "By member's name, predictions for these rows that were made elsewhere."),
    "external_test": Option("NAME=FILE", "dict", "Such a member's predictions for the test rows."),
    "max_latency_ms": Option("MS", "float", "A limit on the winner's time to predict one row, in milliseconds."),
    "fit_timeout": Option("SECONDS", "float", "Give up on a fit that takes longer.", "100 times its expected time"),
    "jobs": Option("N", "int", "How many fits run at once.", "one for each core, as memory allows"),
    "seed": Option("N", "int", "The random seed.", "0"),
    "tracking_uri": Option("URI", "str", "The MLflow store or server that gets the runs.", "mlruns/"),
    "cluster": Option("ADDRESS", "str or distributed.Client", "The Dask scheduler that runs the fits."),
    "cache_gb": Option("GB", "float", "A bound on the cache of fits, in gigabytes.", "10"),
    "tracking": Option("", "bool", "Whether to keep the search in mlruns/ and log it to MLflow.", "True"),
    "verbose": Option("", "bool", "Whether to show the progress.", "True"),
    # Exports, reports and predictions
    "folder": Option("DIR", "str or path", "The export's folder."),
    "trial": Option("N", "int", "The trial's number.", "the winner"),
    "compact": Option("", "bool", "Refit each member once on all rows: several times smaller and faster."),
    "overwrite": Option("", "bool", "Replace an earlier export in that folder. Other files in it are kept."),
    "register": Option("NAME", "str", "Also add the export to MLflow's model registry under this name."),
    "features": Option("COL COL", "pair of str", "The two axes of the decision regions.", "the two leading columns"),
    "trust": Option("", "bool", "Load your own estimators' code from the export. A stranger's could do anything."),
    "proba": Option("", "bool", "Add a column of probabilities for each class."),
    "interval": Option("P", "float", "Add a range, or for classes a set, that holds the truth this often."),
    "quantiles": Option("0.1,0.5,0.9", "list of float", "The quantiles to predict."),
    "explain": Option("K", "int", "Add the K columns that move each prediction most, and by how much."),
    "threshold": Option("T", "float", "Predict the positive class where its probability is above this."),
    "cost": Option("fp=1,fn=10", "dict or str", "Choose the threshold at which mistakes cost least."),
    "min_recall": Option("R", "float", "Choose the highest threshold that finds this share of the positive rows."),
    "min_precision": Option("P", "float", "Choose the lowest threshold at which this share of flagged rows is right."),
    "onnx": Option("FILE", "str or path", "Write the whole stack as one ONNX file."),
    "log": Option("", "bool", "Also log the result to MLflow, in the experiment SEARCH-evaluations."),
    "table": Option("DATA", _TABLE, "The rows. Columns are matched by name, and extra ones are ignored."),
    # Python alone
    "X": Option("", "DataFrame or array", "The rows, with text, dates and blanks as they are."),
    "y": Option("", "array-like", "The target of each row."),
    "coverage": Option("", "float", "How often the truth should lie within."),
    "sample_weight": Option("", "array-like", "The weight of each row."),
    "groups": Option("", "array-like", "Each row's group. The rows of a group stay in one fold."),
    "estimators": Option("", "list", "(name, estimator) pairs, or one such list for each level."),
    "final_estimator": Option("", "estimator", "The meta-learner.", "LogisticRegression or RidgeCV"),
    "cv": Option("", "int, splitter or iterable", "The splits, as scikit-learn takes them. Forward splits work.", "5"),
    "stack_method": Option("", "str", "auto, predict_proba, decision_function or predict: what members are asked."),
    "n_jobs": Option("", "int", "How many fits run at once; -1 is one for each core.", "1"),
    "passthrough": Option("", "bool", "Whether the meta-learner also reads the original features."),
    "refit": Option("", "bool", "Predict new rows by one fit on all rows, and not by the mean of the fold models."),
    "memory": Option("", "str or path", "A folder in which the members' fits are cached."),
}


def documented[Documented: Callable[..., Any]](**particular: Option) -> Callable[[Documented], Documented]:
    """Fill a docstring's `{parameters}` line from the signature. `particular` has meanings that hold only here."""

    def fill(target: Documented) -> Documented:
        known, lines = OPTIONS | {"types": OPTIONS["type"]} | particular, ["Parameters", "----------"]
        for name, parameter in inspect.signature(target).parameters.items():
            if name != "self":
                option, given = known[name], parameter.default
                lines.append(f"{name} : {option.python}" + f", default={given!r}" * (given is not parameter.empty))
                unset = f" If None: {option.default}." if option.default and given is None else ""
                lines += textwrap.wrap(option.text + unset, 100, initial_indent="    ", subsequent_indent="    ")
        target.__doc__ = inspect.cleandoc(target.__doc__ or "").replace("{parameters}", "\n".join(lines))
        return target

    return fill
