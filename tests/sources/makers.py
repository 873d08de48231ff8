"""One small corpus in each layout. A maker takes {name: (seed, text)} and gives {path: content}."""

import io
import json
import tarfile
import zipfile
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.corpora import clip, jsonl, photo


def tar(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            data, member = content.encode() if isinstance(content, str) else content, tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def parquet(rows, features=None):
    table, file = pa.Table.from_pylist(rows), io.BytesIO()
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, file, row_group_size=2)
    return file.getvalue()


def mask(index, size=(48, 32)):
    file = io.BytesIO()
    Image.new("L", size, index).save(file, "PNG")
    return file.getvalue()


def _clips(items, pattern, form="WAV"):
    return {pattern.format(name): clip(seed=seed, form=form) for name, (seed, _) in items.items()}


def _photos(items, pattern):
    return {pattern.format(name): photo(seed=seed) for name, (seed, _) in items.items()}


def _texts(items, pattern):
    return {pattern.format(name): text for name, (_, text) in items.items()}


def _lines(items, pattern):
    return "".join(pattern.format(name=name, text=text) + "\n" for name, (_, text) in items.items())


def _manifest(items, media, text, **others):
    rows = ({media: f"wav/{name}.wav", text: said, **others} for name, (_, said) in items.items())
    return {"manifest.jsonl": jsonl(rows), **_clips(items, "wav/{}.wav")}


def _embedded(items):
    return parquet([{"audio": {"bytes": clip(seed=s), "path": f"{n}.wav"}, "text": t} for n, (s, t) in items.items()])


def _kaldi(items, scp, text):
    lists = {scp: _lines(items, "{name} wav/{name}.wav"), text: _lines(items, "{name} {text}")}
    return lists | _clips(items, "wav/{}.wav")


def _coco(items):
    images = [{"id": ord(name), "file_name": f"{name}.jpg"} for name in items]
    notes = [{"id": ord(name), "image_id": ord(name), "caption": text} for name, (_, text) in items.items()]
    document = json.dumps({"images": images, "annotations": notes})
    return {"annotations/captions_val2017.json": document, **_photos(items, "val2017/{}.jpg")}


def cut(name, text, path, kind="file"):
    """As Lhotse writes one."""
    whole = {"id": name, "start": 0, "duration": 0.1, "channel": 0}
    source = {"type": kind, "channels": [0], "source": path}
    recording = {"id": name, "sources": [source], "sampling_rate": 16000, "num_samples": 1600, "duration": 0.1}
    supervision = whole | {"recording_id": name, "text": text}
    return whole | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def _img2dataset(items, form):
    rows = [
        {"key": name, "caption": text, "url": "http://a/b", "status": "success"} for name, (_, text) in items.items()
    ]
    failed = {"key": "z", "caption": "gone", "url": "http://a/c", "status": "failed_to_download"}
    files = {"00000_stats.json": "{}", "00000.parquet": parquet([*rows, failed])}
    if form == "parquet":
        rows = [row | {"jpg": photo(seed=items[row["key"]][0])} for row in rows]
        return files | {"00000.parquet": parquet([*rows, failed])}
    members = _photos(items, "{}.jpg") | _texts(items, "{}.txt")
    return files | ({"00000.tar": tar(members)} if form == "tar" else {f"00000/{n}": c for n, c in members.items()})


# By "layout" or "layout.variety".
AUDIO = {
    "librispeech": lambda items: {
        "dev-clean/1/2/1-2.trans.txt": _lines(items, "1-2-{name} {text}"),
        **_clips(items, "dev-clean/1/2/1-2-{}.flac", "FLAC"),
    },
    "librispeech.tts": lambda items: _clips(items, "1/2/1_2_{}.wav") | _texts(items, "1/2/1_2_{}.normalized.txt"),
    "ljspeech": lambda items: {"metadata.csv": _lines(items, "{name}|{text}|x"), **_clips(items, "wavs/{}.wav")},
    "commonvoice": lambda items: {
        "train.tsv": "client_id\tpath\tsentence\n" + _lines(items, "s\t{name}.wav\t{text}"),
        **_clips(items, "clips/{}.wav"),
    },
    "kaldi": lambda items: _kaldi(items, "wav.scp", "text"),
    "kaldi.segments": lambda items: {
        "segments": _lines(items, "{name} {name} 0 -1"),
        **_kaldi(items, "wav.scp", "text"),
    },
    "funasr.lists": lambda items: _kaldi(items, "train_wav.scp", "train_text.txt"),
    "funasr": lambda items: _manifest(items, "source", "target", key=None),
    "fairseq": lambda items: {
        "train.tsv": "wav\n" + _lines(items, "{name}.wav\t1600"),
        "train.wrd": _lines(items, "{text}"),
        **_clips(items, "wav/{}.wav"),
    },
    "nemo": lambda items: _manifest(items, "audio_filepath", "text", offset=0, duration=0.1),
    "voxcpm": lambda items: _manifest(items, "audio", "text", dataset_id=1),
    "json": lambda items: _manifest(items, "path", "sentence"),
    "table": lambda items: {"m.csv": "path,text\n" + _lines(items, "{name}.wav,{text}"), **_clips(items, "{}.wav")},
    "parquet": lambda items: {"clips.parquet": _embedded(items)},
    "parquet.paths": lambda items: {
        "clips.parquet": parquet([{"audio": f"{name}.wav", "text": text} for name, (_, text) in items.items()]),
        **_clips(items, "{}.wav"),
    },
    "huggingface": lambda items: {"data/train-00000-of-00001.parquet": _embedded(items)},
    "tar": lambda items: {"0.tar": tar(_clips(items, "{}.wav") | _texts(items, "{}.txt"))},
    "tar.gzip": lambda items: {"0.tar.gz": tar(_clips(items, "{}.wav") | _texts(items, "{}.txt"), "w:gz")},
    "zip": lambda items: {"0.zip": zipped(_clips(items, "{}.wav") | _texts(items, "{}.txt"))},
    "lhotse": lambda items: {
        "cuts.jsonl": jsonl(cut(name, text, f"wav/{name}.wav") for name, (_, text) in items.items()),
        **_clips(items, "wav/{}.wav"),
    },
    "shar": lambda items: {
        "cuts.000000.jsonl": jsonl(cut(name, text, "", "shar") for name, (_, text) in items.items()),
        "recording.000000.tar": tar(_clips(items, "{}.wav")),
    },
    "nemo_tarred": lambda items: {
        "tarred_audio_manifest.json": jsonl(
            {"audio_filepath": f"{name}.wav", "text": text, "shard_id": 0} for name, (_, text) in items.items()
        ),
        "audio_0.tar": tar(_clips(items, "{}.wav")),
    },
    "timit": lambda items: {
        **_clips(items, "TRAIN/DR1/FAB0/{}.WAV"),
        **{f"TRAIN/DR1/FAB0/{name}.TXT": f"0 1600 {text}\n" for name, (_, text) in items.items()},
    },
    "parallel": lambda items: _clips(items, "wav48/p1/{}_mic1.wav") | _texts(items, "txt/p1/{}.txt"),
    "split_lists": lambda items: {
        "testing_list.txt": "yes/a.wav\n",
        **_clips(items, "yes/{}.wav"),
        **_texts(items, "yes/{}.txt"),
    },
    "folder": lambda items: _clips(items, "{}.wav") | _texts(items, "{}.txt"),
}
IMAGES = {
    "coco": _coco,
    **{f"img2dataset.{form}": partial(_img2dataset, form=form) for form in ("tar", "files", "parquet")},
    "segmentation": lambda items: {
        **_photos(items, "images/{}.jpg"),
        **_texts(items, "images/{}.txt"),
        **{f"masks/{name}.png": mask(seed) for name, (seed, _) in items.items()},
    },
    "folder": lambda items: _photos(items, "train/cat/{}.jpg") | _texts(items, "train/cat/{}.txt"),
}
