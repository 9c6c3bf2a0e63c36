"""Functions and Hypothesis strategies that several test modules share."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

import memistor._memistor as _native

ROOT = Path(__file__).parent.parent
SAVED_MODELS_DIRECTORY = ROOT / "tests" / "data" / "saved_models"
_TEXTBOOK_EXAMPLES = json.loads((ROOT / "tests/data/textbook_examples.json").read_text("utf-8"))

generators = st.integers(0, 2**32).map(np.random.default_rng)
float_types = st.sampled_from([np.float32, np.float64])


def load_textbook_example(name):
    """Return an example whose inputs and parameters are attributes, and `expected` a dict."""
    example = _TEXTBOOK_EXAMPLES[name]
    return SimpleNamespace(
        **example["inputs"], **example["parameters"], expected=example["expected"]
    )


def make_bipolar(rng, *shape):
    """Return an int8 array of random −1/+1 values."""
    return rng.choice(np.array([-1, 1], np.int8), shape)


def run_python(code, **environment):
    """Run `code` in a new interpreter with extra environment variables, and return its stdout."""
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONUTF8": "1"} | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def estimate_speedup(function, n_threads):
    """Return total work over critical path for the native calls of `function` on `n_threads`.

    It uses the executor's cycle estimates, so it does not depend on the machine.
    """
    _native.start_trace(n_threads)
    try:
        function()
    finally:
        regions = _native.stop_trace()
    total_cycles = sum(sum(region["task_cycles"]) for region in regions)
    return total_cycles / sum(region["critical_path_cycles"] for region in regions)


@contextlib.contextmanager
def override_thresholds(**values):
    """Temporarily override thresholds of `src/tuning.rs` by name."""
    with contextlib.ExitStack() as stack:
        for name, value in values.items():
            stack.callback(_native.set_threshold, name, _native.set_threshold(name, value))
        yield
