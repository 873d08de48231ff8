import json
import random

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from shardwright import open_dataset
from shardwright.errors import UsageError
from shardwright.trainers.funasr import BatchSampler
from tests import corpora
from tests.golden import golden

GOLDEN = golden("funasr_sampler")


class Lengths:
    """A dataset as FunASR's sampler sees one."""

    def __init__(self, source_len, target_len):
        self.get_source_len, self.get_target_len = source_len.__getitem__, target_len.__getitem__
        self.size = len(source_len)

    def __len__(self):
        return self.size


def dataset(name="unique"):
    return Lengths(**GOLDEN["datasets"][name])


def flat(batches):
    return [index for batch in batches for index in batch]


def shows_no_fault(case):
    batches = flat(case["batches_per_rank"])
    repeats = len(set(flat(batches))) < len(flat(batches))
    return not (repeats or [] in batches or case.get("drop_last") or case.get("max_token_length"))


def test_golden_batches():
    cases = [case for case in GOLDEN["cases"] if not case["shuffle"] and shows_no_fault(case)]
    assert len(cases) == 6
    for case in cases:
        options = {name: case[name] for name in ("batch_size", "batch_type", "shuffle", "start_step")}
        for rank, expected in enumerate(case["batches_per_rank"]):
            sampler = BatchSampler(dataset(case["dataset"]), **options, rank=rank, num_replicas=case["world_size"])
            assert len(sampler) == len(expected)
            assert list(sampler) == expected


@given(st.integers(20, 200), st.sampled_from(["example", "length", "token"]), st.integers(1, 4), st.booleans())
def test_each_sample_once_with_equal_steps_within_the_budget(total, batch_type, world, drop_last):
    source, target = np.random.default_rng(total).integers(20, 50, (2, total))
    costs = {"example": np.ones(total), "length": source, "token": source + (1.2 * target + 1e-9).astype(int)}
    budget, lengths = {"example": 3, "length": 150, "token": 330}[batch_type], Lengths(source, target)
    samplers = [BatchSampler(lengths, budget, batch_type, True, drop_last, rank, world) for rank in range(world)]
    assert len({len(sampler) for sampler in samplers} | {len(list(sampler)) for sampler in samplers}) == 1
    batches = flat(samplers)
    assert all(0 < costs[batch_type][batch].max() * len(batch) <= budget for batch in batches)
    assert len(set(flat(batches))) == len(flat(batches)) == total - samplers[0].dropped
    assert drop_last or samplers[0].dropped == 0
    assert not (drop_last and batch_type == "example") or {len(batch) for batch in batches} == {3}


def test_samples_over_the_budget_give_no_empty_batch_and_the_limits_work():
    assert list(BatchSampler(dataset("all_oversize"), 100, "length", shuffle=False)) == [[0], [1]]
    sampler = BatchSampler(dataset("one_oversize"), 100, "length", min_token_length=12, max_token_length=50)
    assert (list(sampler), sampler.filtered) == ([[1]], 2)


def test_start_step_lasts_one_epoch():
    whole, resumed = BatchSampler(dataset(), 300), BatchSampler(dataset(), 300, start_step=2)
    for epoch, skipped in ((3, 2), (4, 0)):
        whole.set_epoch(epoch)
        resumed.set_epoch(epoch)
        assert len(resumed) == len(whole) - skipped
        assert list(resumed) == list(whole)[skipped:]


@pytest.mark.parametrize(("batch_type", "batch_size"), [("example", 3), ("token", 300)])
def test_drop_last_does_not_single_out_the_longest(batch_type, batch_size):
    samplers, longest_kept = [BatchSampler(dataset(), batch_size, batch_type, True, True, r, 2) for r in (0, 1)], 0
    for epoch in range(40):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        assert samplers[0].dropped
        longest_kept += 4 in flat(flat(samplers))
    assert longest_kept > 25


def test_it_has_a_seed_of_its_own():
    before, orders = random.getstate(), [list(BatchSampler(dataset(), 300, seed=seed)) for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2]
    assert random.getstate() == before


def test_wrong_calls(animals):
    for arguments, options, message in (
        ((dataset(), 3, "tokens"), {}, "example, length, token"),
        ((dataset(), 0), {}, "from 1"),
        ((dataset(), 1, "example"), {"rank": 0, "num_replicas": 2}, "drop_last"),
        (([1, 2], 3), {}, "source_lengths"),
        ((open_dataset(animals), 3), {}, "source_lengths"),
    ):
        with pytest.raises(UsageError, match=message):
            BatchSampler(*arguments, **options)


def test_it_serves_our_datasets_and_any_other(voices):
    data = open_dataset(voices)
    batches = list(DataLoader(data, batch_sampler=BatchSampler(data, 250), collate_fn=list))
    assert sorted(sample["id"] for sample in flat(batches)) == sorted(data.column("id"))
    for batch in batches:
        assert max(len(one["audio"]) // 160 + len(one["tokens"]) * 6 // 5 for one in batch) * len(batch) <= 250
    assert list(BatchSampler("abc", 6, shuffle=False, source_lengths=[5, 3, 2])) == [[2, 1], [0]]


def test_the_export_has_the_golden_lengths(build, export, tmp_path):
    expected = golden("funasr_jsonl_lengths")
    cases = list(zip(expected["source_len"], expected["target_len"] * 2, strict=False))
    rows = [{"id": f"clip {n}", "audio": f"{n}.wav", "text": text["target"]} for n, (_, text) in enumerate(cases)]
    clips = {f"{n}.wav": corpora.clip(audio["num_samples_16k"] / 16000, n) for n, (audio, _) in enumerate(cases)}
    corpora.write(tmp_path, clips | {"rows.jsonl": corpora.jsonl(rows)})
    build(tmp_path / "rows.jsonl", tmp_path / "built", text={"allow_missing": True})
    out, (warning,) = export(tmp_path / "built", "funasr")
    assert warning.startswith("1 of 8 clips are over 20.48 s")
    lines = (out / "train.jsonl").read_text().splitlines()
    for n, (row, (audio, text)) in enumerate(zip(map(json.loads, lines), cases, strict=True)):
        assert soundfile.info(row.pop("source")).frames == audio["num_samples_16k"]
        assert row == {"key": f"clip_{n}", "source_len": audio["source_len"], **text}
