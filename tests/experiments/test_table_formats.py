import json

from posecast.experiments.table_formats import Summary, Table, spread


def test_text_latex_and_csv_by_hand():
    table = Table(["a_b", "mm"], [["[x] 5% & \\", {"mean": -1.234, "std": 0.5}], ["-x", spread([2.0])], ["1e3", None]])
    assert table.csv().splitlines()[:3] == ["a_b,mm,mm sd", "[x] 5% & \\,-1.234,0.5", "'-x,2.0,"]
    assert r"{[}x{]} 5\% \& \textbackslash{} & -1.23 $\pm$ 0.50 \\" in table.latex().splitlines()
    assert [line.split() for line in table.text().splitlines()[2:]] == [["-x", "2.00"], ["1e3"]]
    assert spread([1, 2, 6]) == {"mean": 3, "std": 7**0.5}


def test_the_lowest_error_is_bold_and_a_count_is_no_error():
    rows = [["a", 1, spread([3, 5]), 2.001], ["b", 2, spread([3.5]), 2.004]]
    assert Table(["", "seeds", "x", "y"], rows, best_in="column").latex().splitlines()[4:6] == [
        r"a & 1 & 4.00 $\pm$ 1.41 & \textbf{2.00} \\",
        r"b & 2 & \textbf{3.50} & \textbf{2.00} \\",
    ]
    assert Table(["", "windows", "x", "y"], rows, best_in="row").best() == {(0, 3), (1, 3)}
    assert Table(["", "windows", "x", "y"], rows).best() == set()


def test_a_summary_is_its_json_and_prints_as_text():
    summary = Summary(planned=2)
    summary.text = "two runs"
    assert (json.dumps(summary), f"{summary}") == ('{"planned": 2}', "two runs")
