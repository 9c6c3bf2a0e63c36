"""The Monte Carlo methods of `Hopfield`."""

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._associative.base import BaseAssociativeMemory
from memistor._associative.simulation import (
    Dynamics,
    HopfieldSimulation,
    VisitOrder,
    build_temperature_table,
    create_chain_config,
    is_state_array,
    validate_tracked_indices,
)
from memistor._associative.tempering import (
    ParallelTempering,
    flatten_initial_states,
    validate_temperature_ladder,
)
from memistor._pattern_store import PatternStore
from memistor._random import create_rng
from memistor._training import open_progress_bar
from memistor._typing import IntArray, MatrixLike, RandomStateLike
from memistor._validation import (
    add_batch_axis,
    as_contiguous,
    build_result,
    check_fitted,
    validate_features,
)
from memistor._validation.constraints import POSITIVE_INT, validate_parameter
from memistor._validation.encoding import (
    StateArray,
    pack_patterns,
    unpack_patterns,
    validate_states,
)


class SamplingMixin(BaseAssociativeMemory):
    """Samples the Boltzmann distribution of a network's energy."""

    def simulate(
        self,
        states: MatrixLike,
        *,
        temperature: ArrayLike = 0.5,
        n_sweeps: int | None = None,
        dynamics: Dynamics = "glauber",
        order: VisitOrder = "random",
        track: ArrayLike | None = None,
        snapshot_interval: int | None = None,
        random_state: RandomStateLike = None,
    ) -> HopfieldSimulation:
        """Run an independent Markov chain from each initial state.

        A sweep is `n_units` updates. At a constant temperature, the states converge to the
        Boltzmann distribution. At temperature 0, units follow the rule of `recall`.

        Parameters
        ----------
        states : array-like of shape (n_chains, n_units) or (n_units,)
            The initial states, as bool or in `coding_`. A 1-D state starts one chain per row of a
            2-D `temperature`.
        temperature : float or array-like, default=0.5
            A constant, a schedule of shape (n_sweeps,), or one of either per chain, with shape
            (n_chains, 1) or (n_chains, n_sweeps). It is on the scale of `weights_`.
        n_sweeps : int, default=None
            The number of sweeps. None means the length of the schedule, or 100 for a constant.
        dynamics : {"glauber", "metropolis"}, default="glauber"
            A flip that changes the energy by ΔE has the probability `1 / (1 + exp(ΔE / T))` or
            `min(1, exp(−ΔE / T))`. In a fixed order, both give ΔE = 0 the probability ½.
        order : {"random", "sequential", "colored"}, default="random"
            "random" draws units with replacement, and "sequential" visits them by index. "colored"
            updates sets of uncoupled units at once, so one chain on a large sparse graph uses SIMD
            and all threads.
        track : array-like of shape (n_tracked,) or (n_tracked, n_units), default=None
            The indices of stored patterns, or reference states, whose overlaps to record.
        snapshot_interval : int, default=None
            The number of sweeps between two recorded states. None records no states.
        random_state : int, Generator, RandomState or None, default=None
            The seed. None uses the model's `random_state`.

        Returns
        -------
        HopfieldSimulation
            The final states, and the energy, magnetization and overlaps after each sweep.

        See Also
        --------
        run_parallel_tempering : Equilibrates glassy systems faster.

        References
        ----------
        R. J. Glauber (1963). Time-dependent statistics of the Ising model. Journal of
        Mathematical Physics 4(2).

        N. Metropolis, A. Rosenbluth, M. Rosenbluth, A. Teller and E. Teller (1953). Equation of
        state calculations by fast computing machines. Journal of Chemical Physics 21(6).

        Examples
        --------
        >>> model = Hopfield().fit([1] * 1000)
        >>> result = model.simulate([1] * 1000, temperature=0.5, random_state=0)
        >>> print(result.overlap.mean().round(2))
        0.96
        """
        initial_states, is_single = self._validate_states(states, "states")
        temperatures, n_sweeps = build_temperature_table(
            temperature, n_sweeps, None if is_single else len(initial_states)
        )
        if is_single and len(temperatures) > 1:
            initial_states = initial_states.repeat(len(temperatures), axis=0)
            is_single = False
        if snapshot_interval is not None:
            validate_parameter("snapshot_interval", snapshot_interval, POSITIVE_INT)
            snapshot_interval = min(snapshot_interval, n_sweeps + 1)
        patterns, tracked_indices = self._get_tracked_patterns(initial_states, track)
        chain_config = create_chain_config(dynamics, order, self._draw_seed(random_state))
        config = self._build_native_config()
        with open_progress_bar(self, len(initial_states) * n_sweeps, "sweep") as report_progress:
            output = _native.simulate_hopfield(
                config,
                initial_states,
                chain_config=chain_config,
                temperatures=temperatures * self._get_weight_scale(),
                sweep_count=n_sweeps,
                patterns=patterns.native,
                tracked_patterns=as_contiguous(tracked_indices, np.uint32),
                snapshot_interval=snapshot_interval,
                progress=report_progress,
            )
        # The extension module accumulates the changes in energy during the run, so only the
        # threshold and input terms of the initial states are missing.
        energy = self._add_energy_terms(output["energy"].T, initial_states, initial_states).T
        overlaps = output["overlaps"]
        return build_result(
            HopfieldSimulation,
            is_single,
            states=output["states"],
            energy=energy,
            overlap=overlaps[..., 0],
            overlaps=None if track is None else overlaps[..., 1:],
            magnetization=output["magnetization"],
            snapshots=None if snapshot_interval is None else output["snapshots"],
        )

    def run_parallel_tempering(
        self,
        temperatures: ArrayLike,
        n_sweeps: int = 1000,
        n_replicas: int = 2,
        swap_interval: int = 1,
        random_state: RandomStateLike = None,
        *,
        dynamics: Dynamics = "metropolis",
        initial_states: ArrayLike | None = None,
    ) -> ParallelTempering:
        """Sample at several temperatures at once, exchanging states between neighboring ones.

        The exchanges preserve each temperature's Boltzmann distribution, and let a state leave a
        local minimum by way of the high temperatures. Sweeps use `order="colored"`. There is no
        cue, so `external_input` has no effect.

        Parameters
        ----------
        temperatures : array-like of shape (n_temperatures,)
            Positive temperatures on the scale of `weights_`, in increasing or decreasing order.
        n_sweeps : int, default=1000
            The number of sweeps of every chain.
        n_replicas : int, default=2
            The number of independent sets of chains. Each set has one chain per temperature.
        swap_interval : int, default=1
            The number of sweeps between two rounds of exchanges.
        random_state : int, Generator, RandomState or None, default=None
            The seed. None uses the model's `random_state`.
        dynamics : {"metropolis", "glauber"}, default="metropolis"
            The update rule of the sweeps, as for `simulate`.
        initial_states : array-like of shape (n_temperatures, n_replicas, n_units), default=None
            The initial states, such as the `states` of an earlier run. None draws them at random.

        Returns
        -------
        ParallelTempering
            The observables at each temperature, the swap rates and the best state.

        References
        ----------
        K. Hukushima and K. Nemoto (1996). Exchange Monte Carlo method and application to spin
        glass simulations. Journal of the Physical Society of Japan 65(6).

        Examples
        --------
        >>> model = Hopfield().fit([1] * 100)
        >>> result = model.run_parallel_tempering([0.4, 0.6, 0.9, 1.3], random_state=0)
        >>> result.energy.shape, result.best_energy
        ((4, 2, 1000), -49.5)
        """
        check_fitted(self)
        self._validate_params()
        ladder = validate_temperature_ladder(temperatures)
        validate_parameter("n_sweeps", n_sweeps, POSITIVE_INT)
        validate_parameter("n_replicas", n_replicas, POSITIVE_INT)
        validate_parameter("swap_interval", swap_interval, POSITIVE_INT)
        chain_config = create_chain_config(dynamics, "colored", self._draw_seed(random_state))
        n_units = self.n_features_in_
        if initial_states is None:
            shape = len(ladder) * n_replicas, (n_units + 7) // 8
            packed = create_rng(chain_config.seed).integers(0, 256, shape, np.uint8)
            states = unpack_patterns(packed, n_units, self.coding_)
        else:
            rows = flatten_initial_states(initial_states, (len(ladder), n_replicas, n_units))
            states, _ = validate_states(rows, self.coding_, "initial_states")
        config = self._build_native_config()
        config.input_strength = 0.0
        weight_scale = self._get_weight_scale()
        with open_progress_bar(self, n_sweeps, "sweep") as report_progress:
            output = _native.run_parallel_tempering(
                config,
                states,
                chain_config=chain_config,
                temperatures=ladder * weight_scale,
                replica_count=n_replicas,
                sweep_count=n_sweeps,
                swap_interval=min(swap_interval, n_sweeps + 1),
                progress=report_progress,
            )
        energy = output["energy"]
        energy /= weight_scale
        self._add_energy_offset(energy)
        best_state = output["best_state"]
        proposal_count = n_sweeps // swap_interval * n_replicas
        return ParallelTempering(
            temperatures=ladder,
            states=output["states"],
            energy=energy,
            magnetization=output["magnetization"],
            replica_overlap=output["replica_overlap"] if n_replicas > 1 else None,
            swap_rate=output["swap_counts"] / (proposal_count or np.nan),
            best_state=best_state,
            best_energy=float(self._compute_energy(best_state[np.newaxis], None)[0]),
        )

    def _get_weight_scale(self) -> int:
        """Return the ratio of the extension module's weights to `weights_`."""
        raise NotImplementedError

    def _get_tracked_patterns(
        self, initial_states: StateArray, track: ArrayLike | None
    ) -> tuple[PatternStore, IntArray]:
        """Return patterns, and for each chain the indices of those whose overlaps it records.

        The first column of the indices is for `overlap`, and the others are for `overlaps`.
        """
        n_chains, n_units = initial_states.shape
        patterns = self._patterns
        if patterns is None:
            packed_states = _native.pack_rows(initial_states)["packed"]
            patterns = PatternStore(packed=packed_states, n_bits=n_units)
            indices = np.arange(n_chains)
        else:
            indices = self._compute_dot_products(initial_states, patterns).argmax(axis=1)
        if track is None:
            return patterns, indices[:, np.newaxis]
        requested_indices: IntArray
        if is_state_array(track, n_units, has_patterns=self._patterns is not None):
            rows = validate_features(add_batch_axis(track, "track")[0], self, name="track")
            references, _ = pack_patterns(rows, self.coding_, "track", track)
            # Copy only the patterns in use, since the stored ones may take gigabytes.
            used_indices, indices = np.unique(indices, return_inverse=True)
            packed = np.vstack([patterns.packed[used_indices], references])
            patterns = PatternStore(packed=packed, n_bits=n_units)
            requested_indices = np.arange(len(used_indices), len(packed))
        else:
            requested_indices = validate_tracked_indices(track, len(self._get_patterns("track")))
        return patterns, np.column_stack([indices, np.tile(requested_indices, (n_chains, 1))])
