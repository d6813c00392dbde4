"""The API calls that timings.py measures, and the floors: the same jobs with no autostack in them.

Each function does its imports and returns the call to time. `python timed_calls.py NAME` repeats that call, in a
folder that timings.py has prepared, and saves when the first ended and how long a later one takes.
"""

import itertools
import json
import pickle
import statistics
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path


def table(regression=False):
    import pandas as pd

    frame = pd.read_csv("train.csv")
    return (frame.drop(columns="n5"), frame.n5) if regression else (frame.drop(columns="label"), frame.label)


def libraries(*names):
    """A floor: the table, the learners' libraries, and any others that the job cannot do without."""
    for name in ("sklearn.ensemble", "lightgbm", *names):
        import_module(name)
    table()
    return lambda: None


def mlflow_store(runs):
    """A floor: those libraries, and MLflow logging that many runs. The first call also makes the store."""
    libraries("optuna", "matplotlib.figure")
    from mlflow import MlflowClient

    folder, numbers = Path(tempfile.mkdtemp(dir=".")).resolve(), itertools.count()

    def log():
        client = MlflowClient(f"sqlite:///{folder.as_posix()}/mlflow.db")
        experiment = client.create_experiment(str(next(numbers)), folder.as_uri())
        for _ in range(int(runs)):
            run = client.create_run(experiment).info.run_id
            client.log_metric(run, "score", 0.5)
            client.log_dict(run, {}, "spec.json")
            client.set_terminated(run)

    return log


def search(kind, trials):
    """Each call is a new search, so the second finds every fit in the cache."""
    import autostack

    (X, y), numbers = table(regression=kind == "Regressor"), itertools.count()

    def fit():
        model = getattr(autostack, f"AutoStack{kind}")(int(trials), name=f"{kind}{next(numbers)}", verbose=False)
        Path(f"{kind}.pickle").write_bytes(pickle.dumps(model.fit(X, y)))

    return fit


def fitted(kind="Classifier"):
    return pickle.loads(Path(f"{kind}.pickle").read_bytes())


def method(name, rows=0, kind="Classifier"):
    return partial(getattr(fitted(kind), name), table(kind == "Regressor")[0][: int(rows) or None])


def members_alone(rows=0, kind="Classifier"):
    """A floor: the winner's models, on rows that are typed already."""
    from autostack.data.reading import as_table

    stack, X = fitted(kind).stack_, table(kind == "Regressor")[0]
    return partial(stack.member_outputs, stack.schema.conform(as_table(X[: int(rows) or None])))


def explained_rows_alone(rows):
    """A floor: those models, on as many rows as the orderings that are run on the stack have steps."""
    from autostack.stack.shapley import ordering_pairs

    stack = fitted().stack_
    columns = len(stack.schema.columns)
    steps = int(rows) * 2 * ordering_pairs(columns) * (columns + 1)
    return partial(stack.member_outputs, stack.reference.take([row % len(stack.reference) for row in range(steps)]))


def evaluate():
    import autostack

    X, y = table()
    return partial(autostack.evaluate, "exported", X.assign(label=y))


def onnx_file():
    """A floor: ONNX reading and writing the finished file, and the runtime opening it."""
    import onnx
    import onnxruntime

    return lambda: onnxruntime.InferenceSession(onnx.load("model.onnx").SerializeToString())


def export():
    return partial(fitted().export, "exported", overwrite=True)


def models_to_disk():
    """A floor: MLflow saving the pickled models and the code that reads them."""
    from mlflow.pyfunc import save_model

    stack, code = fitted().stack_, import_module("autostack").__path__

    def save():
        with tempfile.TemporaryDirectory(dir=".") as folder:
            (data := Path(folder, "stack.pickle")).write_bytes(pickle.dumps(stack))
            save_model(
                Path(folder, "model"), loader_module="pickle", data_path=data, code_paths=code, pip_requirements=[]
            )

    return save


def load():
    import autostack

    return partial(autostack.load, "exported")


def models_from_disk():
    """A floor: unpickling the models, and the first prediction, for which the boosters parse their trees."""
    from autostack.data.reading import as_table

    stack = fitted().stack_
    Path("stack.pickle").write_bytes(pickle.dumps((stack, stack.schema.conform(as_table(table()[0][:8])))))

    def read():
        stack, rows = pickle.loads(Path("stack.pickle").read_bytes())
        stack.member_outputs(rows)

    return read


def fixed_job(package, kind):
    """`package` is autostack or, for the floor, sklearn."""
    from sklearn import ensemble, linear_model

    X, y = table(regression=kind == "Regressor")
    X = X.select_dtypes("number").fillna(0)
    linear = linear_model.Ridge() if kind == "Regressor" else linear_model.LogisticRegression()
    members = [("boosting", getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=30)), ("linear", linear)]
    if package == "sklearn":
        return getattr(ensemble, f"Stacking{kind}")(members), X, y
    return getattr(import_module(package), f"Stack{kind}")(members, refit=True), X, y


def fixed_fit(package, kind):
    stack, X, y = fixed_job(package, kind)
    return partial(stack.fit, X, y)


def fixed_predict(package, kind):
    stack, X, y = fixed_job(package, kind)
    return partial(stack.fit(X[:1_000], y[:1_000]).predict, X)


def out_of_fold(package):
    from sklearn.model_selection import cross_val_predict

    stack, X, y = fixed_job("sklearn", "Classifier")
    function = cross_val_predict if package == "sklearn" else import_module(package).out_of_fold
    return partial(function, stack.estimators[0][1], X, y, method="predict_proba")


def decision_regions(package):
    stack, X, y = fixed_job(package, "Classifier")
    X = X.iloc[:, :2]
    stack.fit(X[:1_000], y[:1_000])
    if package != "sklearn":
        return lambda: import_module(package).plot_decision_regions(stack, X, y).savefig("regions.png")
    from matplotlib.figure import Figure
    from sklearn.inspection import DecisionBoundaryDisplay

    def draw():
        figure = Figure((11, 4))
        for axes, model in zip(figure.subplots(1, 3), [*stack.estimators_, stack], strict=True):
            DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=70, response_method="predict", ax=axes)
            axes.scatter(*X[:300].to_numpy().T)
        figure.savefig("regions.png")

    return draw


if __name__ == "__main__":
    call = globals()[sys.argv[1]](*sys.argv[2:])
    call()
    ended, warm = time.time(), []
    while not warm or time.time() - ended < 0.3:  # one call of a few milliseconds is mostly noise
        start = time.perf_counter()
        call()
        warm.append(time.perf_counter() - start)
    Path("timed.json").write_text(json.dumps([ended, statistics.median(warm)]))
