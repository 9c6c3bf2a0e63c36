"""The solver options, and the constraints on the parameters that all four networks share."""

from typing import Literal

from memistor._feedforward.full_batch_solver import FullBatchSolver
from memistor._feedforward.lbfgs_solver import LBFGSSolver
from memistor._feedforward.levenberg_marquardt_solver import LevenbergMarquardtSolver
from memistor._feedforward.stochastic_solver import STOCHASTIC_SOLVERS
from memistor._validation.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_INT,
    Constraint,
    OneOf,
    RealInterval,
)

type SolverName = Literal["sgd", "adam", "lbfgs", "lm"]

FULL_BATCH_SOLVERS: dict[str, type[FullBatchSolver]] = {
    "lbfgs": LBFGSSolver,
    "lm": LevenbergMarquardtSolver,
}

NETWORK_CONSTRAINTS: dict[str, Constraint] = {
    "solver": OneOf(*STOCHASTIC_SOLVERS, *FULL_BATCH_SOLVERS),
    "alpha": OneOf("auto") | NON_NEGATIVE,
    "batch_size": OneOf("auto") | POSITIVE_INT,
    "learning_rate": OneOf("constant", "invscaling", "adaptive"),
    "learning_rate_init": POSITIVE,
    "power_t": NON_NEGATIVE,
    "tol": NON_NEGATIVE,
    "warm_start": BOOLEAN,
    "momentum": RealInterval("[0, 1]"),
    "nesterovs_momentum": BOOLEAN,
    "early_stopping": BOOLEAN,
    "validation_fraction": RealInterval("[0, 1)"),
    "beta_1": RealInterval("[0, 1)"),
    "beta_2": RealInterval("[0, 1)"),
    "epsilon": POSITIVE,
    "n_iter_no_change": POSITIVE_INT | RealInterval("[inf, inf]"),
    "max_fun": POSITIVE_INT,
    "init": OneOf("glorot", "he", "nguyen_widrow") | ARRAY_LIKE,
    "standardize": OneOf("auto") | BOOLEAN,
    "dropout": RealInterval("[0, 1)"),
}
