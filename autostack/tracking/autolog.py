"""Keeping the caller's MLflow autologging away from our many inner fits."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def autologging_paused() -> AbstractContextManager[Any]:
    if "mlflow" not in sys.modules:
        return nullcontext()
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()
