from tests.corpora import clip, jsonl, stored, write


def test_a_clip_that_nemo_would_cut_earns_a_warning_whose_setting_cuts_it(tmp_path, build):
    rows = [{"audio_filepath": "a.wav", "id": str(seconds), "duration": seconds} for seconds in (0, 0.5, 1.99)]
    raw = write(tmp_path / "raw", {"m.jsonl": jsonl(rows), "a.wav": clip(2)})
    [warning] = build(raw, tmp_path / "out")["warnings"]
    assert "1 clip, such as 0.5." in warning
    assert warning.endswith("--set sources.0.cut_to_duration=true")
    assert build({"path": raw, "cut_to_duration": True}, tmp_path / "out")["warnings"] == []
    lengths = {name: len(sample.audio) for name, sample in stored(tmp_path / "out").items()}
    assert lengths == {"0": 32000, "0.5": 8000, "1.99": 31840}
