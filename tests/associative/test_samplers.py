"""`AnnealingSampler` follows dimod's interface and dwave-samplers' arguments."""

import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from memistor.samplers import AnnealingSampler


@dimod.testing.load_sampler_bqm_tests(AnnealingSampler)
class TestDimodChecks(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(AnnealingSampler())


@pytest.fixture(params=["SPIN", "BINARY"])
def bqm(request):
    model = dimod.generators.gnp_random_bqm(list("fedcba"), 0.8, request.param, random_state=0)
    model.add_linear_from({"a": -1.5, "f": -0.7})
    return model


def test_automatic_schedule_finds_ground_state_reproducibly(bqm):
    samples = AnnealingSampler().sample(bqm, num_reads=10, seed=0)
    dimod.testing.assert_sampleset_energies(samples, bqm)
    assert samples.first.sample == dimod.ExactSolver().sample(bqm).first.sample
    assert_array_equal(samples.record, AnnealingSampler().sample(bqm, num_reads=10, seed=0).record)


@pytest.mark.parametrize(
    "options",
    [
        {"beta_range": (0.8, 0.8)},
        {"beta_range": (0.8, 0.8), "randomize_order": True},
        {"beta_range": (0.8, 0.8), "proposal_acceptance_criteria": "Gibbs"},
        {"beta_schedule_type": "custom", "beta_schedule": [0, 0.8], "num_sweeps_per_beta": 25},
    ],
    ids=str,
)
def test_given_schedule_samples_boltzmann_distribution(bqm, options):
    energies = dimod.ExactSolver().sample(bqm).record.energy
    expected = np.average(energies, weights=np.exp(-0.8 * energies))
    samples = AnnealingSampler().sample(bqm, num_reads=4000, num_sweeps=50, seed=0, **options)
    dimod.testing.assert_sampleset_energies(samples, bqm)
    assert samples.record.energy.mean() == pytest.approx(expected, abs=0.08)


def test_zero_sweeps_return_initial_states(bqm):
    initial_states = dimod.ExactSolver().sample(bqm)
    samples = AnnealingSampler().sample(bqm, num_sweeps=0, initial_states=initial_states)
    assert_array_equal(bqm.energies(samples), bqm.energies(initial_states))


def test_interrupt_function_ends_sampling(bqm):
    return_values = iter([False] * 69 + [True])
    samples = AnnealingSampler().sample(
        bqm, num_reads=500, interrupt_function=lambda: next(return_values)
    )
    assert len(samples) == 70


@pytest.mark.parametrize(
    "options",
    [
        {"beta_range": (0, 1)},
        {"beta_schedule": [1, 2]},
        {"beta_schedule": [1, -2], "beta_schedule_type": "custom"},
        {"beta_schedule_type": "cubic"},
        {"num_sweeps": 10, "num_sweeps_per_beta": 3},
        {"proposal_acceptance_criteria": "greedy"},
        {"seed": -1},
    ],
    ids=str,
)
def test_invalid_option_is_named(bqm, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        AnnealingSampler().sample(bqm, **options)
