"""Process-wide settings: the thread count and the SIMD level."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import threadpoolctl

import memistor._memistor as _native
from memistor._validation.constraints import IntegerInterval, validate_parameter

__version__, _BUILD_PROFILE = _native.get_build_info()
_MAX_THREAD_COUNT = 4096
_THREAD_COUNT = IntegerInterval(1, _MAX_THREAD_COUNT)


def set_num_threads(n: int) -> None:
    """Set the maximum number of threads for all later calls.

    Results do not depend on the number of threads.

    Parameters
    ----------
    n : int
        The number of threads, from 1 to 4096.
    """
    validate_parameter("the number of threads", n, _THREAD_COUNT)
    _native.set_num_threads(n)


def get_num_threads() -> int:
    """Return the maximum number of threads that a call uses.

    Returns
    -------
    int
        The current limit.
    """
    return _native.get_num_threads()


def info() -> dict[str, str | int]:
    """Return the version and the runtime configuration.

    Returns
    -------
    dict
        The keys are "version", "simd" (the SIMD level in use), "threads" (the thread limit) and
        "build" (the build profile of the extension module).
    """
    return {
        "version": __version__,
        "simd": _native.get_simd_level(),
        "threads": get_num_threads(),
        "build": _BUILD_PROFILE,
    }


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, because its rounding depends on the number of threads."""
    return _BLAS_LIMIT.hold()


class _SharedBlasLimit:
    """The process-wide limit: the first holder sets it, and the last one restores the original."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder_thread_ids: list[int] = []
        self._limit = ExitStack()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if not self._holder_thread_ids:
                for library in _get_blas_controller().lib_controllers:
                    self._limit.callback(_set_blas_threads, library, library.num_threads)
                    _set_blas_threads(library, 1)
            self._holder_thread_ids.append(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._holder_thread_ids.remove(threading.get_ident())
                self._restore_if_unused()

    def release_other_threads(self) -> None:
        """Drop the holders that do not exist in a forked child."""
        self._lock = threading.Lock()
        thread_id = threading.get_ident()
        self._holder_thread_ids = [thread_id] * self._holder_thread_ids.count(thread_id)
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self._holder_thread_ids:
            self._limit.close()


def _set_blas_threads(library: threadpoolctl.LibController, thread_count: int) -> None:
    library.set_num_threads(thread_count)
    # threadpoolctl now ignores all other threads' settings for OpenBLAS, until this thread leaves
    # a `limit` context. The holder that restores the count may be another thread.
    with _get_blas_controller().limit(limits=None):
        pass


_BLAS_LIMIT = _SharedBlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS_LIMIT.release_other_threads)


@functools.cache
def _get_blas_controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _MemistorController(threadpoolctl.LibController):
    """Lets threadpoolctl limit the extension module's threads."""

    user_api = "memistor"
    internal_api = "memistor"
    filename_prefixes = ("_memistor",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl passes any number to every library, and -1 commonly means no limit.
        if num_threads > 0:
            set_num_threads(min(int(num_threads), _MAX_THREAD_COUNT))

    def get_version(self) -> str:
        return __version__


def _apply_environment_variables() -> None:
    if simd_level := os.environ.get("MEMISTOR_SIMD"):
        _native.set_max_simd_level(simd_level.strip().lower())
    memistor_setting = os.environ.get("MEMISTOR_NUM_THREADS", "").strip()
    # OMP_NUM_THREADS may list one count per nesting level. It belongs to other libraries, so an
    # invalid value is ignored.
    openmp_setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if memistor_setting:
        thread_count = int(memistor_setting) if memistor_setting.isdecimal() else memistor_setting
        validate_parameter("MEMISTOR_NUM_THREADS", thread_count, _THREAD_COUNT)
        set_num_threads(int(thread_count))
    elif openmp_setting.isdecimal() and int(openmp_setting) > 0:
        set_num_threads(min(int(openmp_setting), _MAX_THREAD_COUNT))


_apply_environment_variables()
threadpoolctl.register(_MemistorController)
