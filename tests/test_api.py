"""The Python API explains itself, and does all that the commands do."""

import doctest
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, mlflow_runs, numbers, regressor
from threadpoolctl import threadpool_info, threadpool_limits

import autostack
from autostack import InputError
from autostack.stack.fitted import FittedStack

CALLABLES = [getattr(autostack, name) for name in autostack.__all__ if name not in ("InputError", "__version__")]


def our_methods(kind):
    public = [member for name, member in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")]
    return [each for each in public if each.__module__.startswith("autostack") and "_params" not in each.__name__]


@pytest.mark.parametrize("public", CALLABLES, ids=lambda each: each.__name__)
def test_every_parameter_is_documented_and_the_example_runs(public):
    for each in [public, *(our_methods(public) if isinstance(public, type) else [])]:
        for name in inspect.signature(each).parameters.keys() - {"self"}:
            assert f"\n{name} : " in each.__doc__, (each, name)
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    assert not doctest.DocTestRunner().run(test).failed


def test_a_loaded_stack_shows_itself_briefly_and_takes_one_dict(searched):
    stack, rows = autostack.load(searched / "model"), pd.read_csv(searched / "test.csv")
    assert isinstance(stack, FittedStack) and len(repr(stack).splitlines()) == 4 and len(repr(stack)) < 600
    assert "&#x27;churn&#x27;" in stack._repr_html_()
    np.testing.assert_allclose(stack.predict_proba(rows.iloc[3].to_dict()), stack.predict_proba(rows)[3:4], atol=1e-6)


@pytest.mark.parametrize("options", [{"jobs": 0}, {"types": {"a": "identifier"}, "drop": list("bcd")}, {"positive": 1}])
def test_errors_name_arguments_and_not_flags(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}=") as refusal:
        regressor(**options).fit(*numbers())
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("tracking", [False, True])
def test_reports_and_other_exports(tracking):
    X, y = numbers()
    model = classifier(tracking=tracking).fit(X, y > 0)
    assert Path("mlruns").exists() == tracking
    assert "Decision regions" in model.report("report.html").read_text("utf-8")
    assert list(autostack.load(model.export("first", trial=0)).members) == model.summary_["trials"][0]["models"]
    compact = autostack.load(model.export("compact", compact=True, register="ups" if tracking else None))
    assert {len(models) for models in compact.members.values()} == {1}
    assert (compact.predict(X.to_numpy()) == model.predict(X)).mean() > 0.9
    if tracking:
        assert mlflow_runs(".")[0].get_registered_model("ups").latest_versions
    else:
        with pytest.raises(InputError, match="tracking=True"):
            pickle.loads(pickle.dumps(model)).report("again.html")


def test_predicting_from_threads_leaves_the_hosts_thread_pools_alone(searched):
    stack, rows = autostack.load(searched / "model"), pd.read_csv(searched / "train.csv")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as threads:
        list(threads.map(stack.predict, [rows[: 200 + 10 * size] for size in range(12)]))
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {2}
