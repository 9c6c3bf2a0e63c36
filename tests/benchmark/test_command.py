"""The `memistor` command."""

import json

import numpy as np
import pytest

import memistor as mm
from memistor._cli import main

QUICK = ["benchmark", "hamming", "--baselines", "reference", "--repeats", "1"]


def test_demo_prints_every_case_and_writes_plots(capsys, tmp_path):
    main(["--plots", str(tmp_path / "plots")])
    first_words = [line.partition(" ")[0] for line in capsys.readouterr().out.splitlines()]
    assert set(mm.benchmark.list_cases()) <= set(first_words)
    assert len(list((tmp_path / "plots").glob("*.png"))) == first_words.count("Wrote") >= 6


def test_benchmark_writes_json_and_plot_and_compares(capsys, tmp_path):
    json_path = tmp_path / "results.json"
    plot_path = tmp_path / "results.png"
    main([*QUICK, "--scale", "0.01", "0.02", "--json", str(json_path), "--plot", str(plot_path)])
    document = json.loads(json_path.read_text("utf-8"))
    assert document["hardware"]["cpu"] in capsys.readouterr().out
    assert document["versions"]["numpy"] == np.__version__
    assert len(document["results"]) == 4
    assert plot_path.read_bytes().startswith(b"\x89PNG")

    main([*QUICK, "--scale", "0.01", "0.03", "--compare", str(json_path)])
    output = capsys.readouterr().out
    assert "time / earlier" in output
    assert output.count(" new") == 2


def test_benchmark_reads_data_file(capsys, tmp_path):
    np.savez(tmp_path / "data.npz", X=np.eye(12), y=np.arange(12) % 2)
    main([*QUICK, "--data", str(tmp_path / "data.npz")])
    assert "matches" in capsys.readouterr().out


def test_list_expands_patterns_to_variants(capsys):
    main(["benchmark", "--list", "convnet:fit(tiny*"])
    assert capsys.readouterr().out.split() == ["convnet:fit(tiny)", "convnet:fit(tiny_1d)"]


def test_plot_is_written_if_no_selected_baseline_implements_the_case(tmp_path):
    plot_path = tmp_path / "results.png"
    main([*QUICK, "--baselines", "scipy", "--scale", "0.01", "--plot", str(plot_path)])
    assert plot_path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["sum"], "Unknown case 'sum'"),
        (["--scale", "-1"], "scales"),
        (["--compare", "absent.json"], "absent.json"),
        (["--compare", "invalid"], "not a benchmark result file"),
        (["--data", "invalid"], "not a numeric .npy file"),
        (["--data", "truncated.npz"], "must be complete"),
        (["--data", "vector.npy"], "shape (99,)"),
        (["--data", "data.npz", "--json", "./data.npz"], "also the file of --data"),
        (["--scale", "1e308"], "more samples than an array can hold"),
        (["--json", "absent/results.json"], "existing directory"),
        (["--plot", "results.doc"], "suffixes"),
    ],
)
def test_invalid_argument_prints_one_line(
    arguments, expected_message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "invalid").write_text("[1, 2]")
    np.save("vector.npy", np.arange(99))
    np.savez("data.npz", X=np.eye(12))
    (tmp_path / "truncated.npz").write_bytes((tmp_path / "data.npz").read_bytes()[:300])
    with pytest.raises(SystemExit) as exit_info:
        main(["benchmark", *arguments])
    (line,) = capsys.readouterr().err.splitlines()
    assert exit_info.value.code == 2
    assert expected_message in line
