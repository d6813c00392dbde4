"""StackClassifier beside scikit-learn's stack, with the same members and folds."""

import tempfile
import time

from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from autostack import StackClassifier

MEMBERS = [
    ("forest", RandomForestClassifier(20, min_samples_leaf=5, random_state=0)),
    ("boosting", HistGradientBoostingClassifier(random_state=0)),
    ("logistic", LogisticRegression()),
]


def seconds(stack, X, y):
    start = time.perf_counter()
    stack.fit(X, y)
    return time.perf_counter() - start


def main():
    print("| Rows | scikit-learn | autostack | With the cache | New meta-learner |\n|---|---|---|---|---|")
    StackClassifier(MEMBERS).fit(*make_classification())  # pays for imports
    for rows in (1_000, 50_000):
        X, y = make_classification(rows, 20, n_informative=10, random_state=0)
        with tempfile.TemporaryDirectory() as cache:
            stacks = [
                StackingClassifier(MEMBERS, LogisticRegression(), cv=5),
                StackClassifier(MEMBERS, LogisticRegression(), cv=5),
                StackClassifier(MEMBERS, LogisticRegression(), cv=5, memory=cache),
                StackClassifier(MEMBERS, LogisticRegression(alpha=10), cv=5, memory=cache),
            ]
            print(f"| {rows:,} | {' | '.join(f'{seconds(stack, X, y):.2f} s' for stack in stacks)} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
