"""Time memistor against its NumPy reference and against other installed libraries."""

from memistor.benchmark._harness import run_benchmarks
from memistor.benchmark._registry import list_cases
from memistor.benchmark._results import compare_results, load_results, save_results

__all__ = ["compare_results", "list_cases", "load_results", "run_benchmarks", "save_results"]
