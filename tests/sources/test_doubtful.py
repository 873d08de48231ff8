"""Sources that could be read in two ways."""

import re

import pytest

from shardwright.errors import UsageError
from tests.corpora import jsonl, write
from tests.sources.reading import read

TEXTS = ["Bring the green kettle.", "It is on the shelf.", "Which one do you mean?"]
CHINESE = ["今天天气很好", "我们去公园散步", "请把水壶拿来"]
# A line's form, and the speakers or whatever else stands in their place.
LISTS = [
    ("{path}|{who}|{text}", ["spk1"] * 3, TEXTS),
    ("{path}|{who}|{text}", ["p225", "p226", "p227"], TEXTS),
    ("{path}|{who}|{text}", ["Mary Ann", "José", "Li Na"], TEXTS),
    ("{path}|{who}|{text}", ["the old man"] * 3, TEXTS),
    ("{path}|{who}|{text}", ["1.5", "2.25", "3"], TEXTS),
    ("{path}|{who}|{text}", ["7", "7", "7"], ["one", "two", "three"]),
    ("{path}|{who}|{text}", ["0", "1", "2"], CHINESE),
    ("{path}|{who}|{text}", ["小明", "小红", "小李"], CHINESE),
    ("{path}|{who}|{text}", ["spk1"], TEXTS[:1]),
    ("{path}|{who}|EN|{text}", ["spk1"] * 3, TEXTS),
    ("{who}|{path}|{text}", ["ann", "bob", "cy"], TEXTS),
]


def listed(folder, form, speakers, texts):
    lines = [form.format(path=f"wavs/{n}.wav", who=who, text=texts[n]) for n, who in enumerate(speakers)]
    return write(folder, {"metadata.csv": "\n".join(lines), "wavs/0.wav": "x"})


@pytest.mark.parametrize(("form", "speakers", "texts"), LISTS)
def test_a_speaker_is_never_taken_for_the_text_and_the_advice_gives_both(tmp_path, form, speakers, texts):
    with pytest.raises(UsageError, match="has no header") as stop:
        read(listed(tmp_path, form, speakers, texts))
    found = read(tmp_path, columns=dict(re.findall(r"--set sources.0.columns.(\w+)=(\d)", str(stop.value))))
    assert found.good("path", "speaker", "text") == [(f"wavs/{n}.wav", who, texts[n]) for n, who in enumerate(speakers)]


@pytest.mark.parametrize(
    ("form", "others", "texts"),
    [
        ("{path}|{text}|{who}", ["spk1"] * 3, TEXTS),
        ("{path}|{text}|{who}", ["yes", "yes", "no"], ["Yes", "Yes", "No"]),
        ("{path}|{text}|{who}", ["seven", "eight", "nine"], ["7", "8", "9"]),
        ("{path}|{text}|{who}", ["jin1 tian1", "wo3 men2", "qing3 ba3"], CHINESE),
        ("{path}|{text}|", ["", "", ""], TEXTS),
        ("{text}|{path}", ["", "", ""], TEXTS),
    ],
)
def test_a_list_whose_text_is_plain_to_see_needs_no_setting(tmp_path, form, others, texts):
    assert read(listed(tmp_path, form, others, texts)).good("text") == texts


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        ("{path}|{text}|{who}", {}),
        ("{path}|{who}|{text}", {"text": 3}),
        ("{path}|{who}|{text}", {"text": "normalized_text"}),
    ],
)
def test_a_speaker_does_not_stand_in_for_an_empty_text(tmp_path, form, columns):
    texts = [*TEXTS[:2], ""]
    assert read(listed(tmp_path, form, ["spk1"] * 3, texts), columns=columns).good("text") == texts


def test_a_cell_that_no_line_has_is_refused(tmp_path):
    with pytest.raises(UsageError, match="numbered from 1 to 3"):
        read(listed(tmp_path, *LISTS[0]), columns={"text": 4})


def test_nemo_reads_a_duration_of_0_to_the_end_and_can_cut_without_an_offset(tmp_path):
    cuts = [{"duration": 2}, {"offset": 4, "duration": 0}, {"offset": 4, "duration": 2}, {"duration": 0}]
    write(
        tmp_path, {f"{key}.jsonl": jsonl({key: "a.wav", **cut} for cut in cuts) for key in ("audio_filepath", "audio")}
    )
    nemo = tmp_path / "audio_filepath.jsonl"
    assert read(nemo).good("start", "stop") == [(None, None), (4, None), (4, 6), (None, None)]
    assert read(nemo, cut_to_duration=True).good("start", "stop") == [(0, 2), (4, None), (4, 6), (None, None)]
    assert [reason for reason, _ in read(tmp_path / "audio.jsonl").bad] == ["empty"]


def test_an_empty_class_folder_is_warned_of_where_it_would_shift_ids(tmp_path):
    write(tmp_path, dict.fromkeys([f"{folder}/1.jpg" for folder in ("train/a", "train/b", "val/a", "val/c")], "x"))
    (tmp_path / "val/b").mkdir()
    for path in ("val", "val/*"):
        assert re.search(r"1 class folder, such as b\..*classes=", read(tmp_path / path).warnings)
    assert read(tmp_path / "val", {"classes": ["a", "b", "c"]}).warnings == ""
    assert read(tmp_path).warnings == read(tmp_path / "train/*").warnings == ""
    write(tmp_path, {"train/d/.DS_Store": "x"})
    assert "such as train/d." in read(tmp_path).warnings
