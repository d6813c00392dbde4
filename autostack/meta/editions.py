"""The meta-learners' constants.

A search stores no fitted meta-learner, and an export fits it again. So each trial names the edition that scored it, and
a change to these numbers makes a new edition.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Edition:
    class_penalty: float  # on the pool's weights
    value_penalty: float
    bias_penalty: float  # on its class biases, among three classes or more
    least_ease: float  # how far the floor and the penalty shrink on a table with little loss
    prior_reach: float  # a member with this much more loss than the best has 1/e of its prior weight; 0 for no prior
    sliver: float  # of the weight; a member with less barely changes the predictions, and is left out
    signed: bool  # the linear meta-learner cannot count a member against its own prediction
    relative: bool  # the correcting booster reads how far each member is from the pool, and not the member itself
    rounds: int  # that booster's, for one or two columns of scores
    booster: Mapping[str, Any]


_SMALL = {"learning_rate": 0.06, "num_leaves": 8, "max_bin": 31, "feature_fraction": 0.4, "lambda_l2": 20.0}
_RANDOM = {"learning_rate": 0.04, "num_leaves": 24, "max_bin": 63, "feature_fraction": 0.5, "lambda_l2": 5.0}
_RANDOM |= {"min_data_in_leaf": 40, "extra_trees": True}
EDITIONS = {
    1: Edition(20.0, 30.0, 5.0, 1.0, 0.0, 0.02, False, False, 40, _SMALL),
    2: Edition(60.0, 40.0, 50.0, 0.15, 0.05, 0.007, False, True, 45, _RANDOM),
}
EDITIONS[3] = replace(EDITIONS[2], signed=True)
LATEST = max(EDITIONS)
