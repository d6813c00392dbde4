"""The usual views. A view names the encoders whose columns a learner reads."""

from dataclasses import replace

from autostack.learners.base import Learner, Shape

MOST_SCREENED = 100  # the columns that the "screened" encoder keeps

FREE = "free_"  # before an encoder's name: fitted on the columns that have no monotone constraint
LARGE = ("large_means", "topics")
NATIVE = ("codes", "numbers", *LARGE)
ORDINAL = ("filled", "small_means", *LARGE)
DENSE = ("scaled", "one_hot", *LARGE)
RANGED = ("ranged", "one_hot", *LARGE)
NARROW = ("scaled", "small_means", *LARGE)
QUANTILES = ("quantiles", "one_hot", *LARGE)
ONE_HOT = ("numbers", "one_hot", *LARGE)
CROSSED = (*ORDINAL, "crosses")
CURVES = ("ramps", *DENSE)
SCREENED = ("screened", "small_means", *LARGE)
GENERATED = (*ORDINAL, "arithmetic", "pair_means", "axes")


def most_dense_rows(view: tuple[str, ...]) -> int:
    """The rows that a network or a linear model trains on. Ramps add hundreds of columns to each."""
    return 100_000 if "ramps" in view else 200_000


def constrained(learner: Learner) -> Learner:
    """Its encoders read only the free columns, since most would bend a constrained one. Those come last."""
    signed = "signed_ramps" if "scaled" in learner.view or "screened" in learner.view else "signed"
    return replace(learner, view=(*(FREE + name for name in learner.view), signed))


def for_wide_tables(learner: Learner) -> Learner:
    """A preset that reads only the screened columns, and so is used only where there are many."""

    def cost(shape: Shape) -> float:
        kept = min(shape.columns, MOST_SCREENED)
        return learner.cost(replace(shape, columns=kept, dense_columns=kept))

    return replace(learner, cost=cost, least_columns=2 * MOST_SCREENED)
