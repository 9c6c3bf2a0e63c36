import signal

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import memistor as mm
import memistor._memistor as _native

matplotlib.use("agg")

# A background job inherits an ignored SIGINT, which would make the Ctrl-C tests hang.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The function-scoped fixtures set a SIMD level or a thread count for all examples of a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=_native.get_simd_levels())
def simd(request):
    """Run the test at each SIMD level that the CPU supports."""
    _native.set_max_simd_level(request.param)


@pytest.fixture(autouse=True)
def _restore_settings():
    original_settings = mm.info()
    yield
    _native.set_max_simd_level(original_settings["simd"])
    mm.set_num_threads(original_settings["threads"])
