"""ONNX's own node tests, from Debian's libonnx-testdata: each passes, or is refused with exit status 2."""

from node_cases import converted, judge

PASSING = 853  # of those in libonnx-testdata 1.12


def test_debians_cases_pass_or_are_refused(tmp_path):
    verdicts = {case.name: judge(case, tmp_path / "outputs") for case in converted("debian").iterdir()}
    faults = {name: reason for name, (verdict, reason) in verdicts.items() if verdict in ("wrong", "crashed")}
    assert not faults
    refused = sorted(name for name, (verdict, _) in verdicts.items() if verdict == "refused")
    assert sum(verdict == "passed" for verdict, _ in verdicts.values()) >= PASSING, f"refused: {refused}"
