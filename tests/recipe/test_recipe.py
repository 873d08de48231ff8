import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.errors import UsageError
from shardwright.recipe import load_recipe
from shardwright.recipe.credentials import holds_credential, refuse_credentials

BASE = "destination: out\nsources:\n  - path: raw/a.csv\n"


@pytest.fixture
def load(tmp_path):
    def run(text, *overrides, encoding="utf-8"):
        (tmp_path / "recipe.yaml").write_bytes(text.encode(encoding))
        return load_recipe(tmp_path / "recipe.yaml", overrides)

    return run


def test_paths_start_from_the_recipe_and_overrides_from_the_working_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    recipe = load(BASE, "destination=elsewhere", "shards.size=1MB", "sources.1={path: s3://b/c, name: c}")
    assert [source.path for source in recipe.sources] == [f"{tmp_path}/raw/a.csv", "s3://b/c"]
    assert (recipe.destination, recipe.shards.size) == ("/elsewhere", 1_000_000)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_is_the_same(load, encoding):
    assert load(BASE.replace("\n", "\r\n"), encoding=encoding) == load(BASE)


def test_choices_match_in_any_letter_case(load):
    recipe = load(BASE + "audio: {codec: WAV}\nimage: {codec: JPEG}\ntext: {unicode: nfc}\nlength: {model: VoxCPM}")
    assert (recipe.audio.codec, recipe.image.codec, recipe.text.unicode, recipe.length.model) == (
        "wav",
        "jpg",
        "NFC",
        "voxcpm",
    )


def test_values_stay_text(load):
    recipe = load(BASE + "classes: [no, 007, 1e3]\nfilter: {columns: {speaker: {exclude: 010}}}")
    assert (recipe.classes, recipe.filter.columns["speaker"].exclude) == (("no", "007", "1e3"), ("010",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("filter:\n  max_lenght: 3", 'line 5: unknown key "filter.max_lenght". Did you mean "max_length"'),
        ("sample_rate: 8000", 'Did you mean "audio.sample_rate"'),
        ("audio: {sample_rate: fast}", 'line 4: audio.sample_rate cannot be "fast"'),
        ("audio: {codec: mp3}", "'flac' or 'wav'"),
        ("validation: {timeout: soon}", "such as 90s"),
        ("filter: {min_length: 9, max_length: 3}", "no row could pass"),
        ("splits: {a: 0.7, b: 0.7}", "more than 1"),
        ("  - path: raw/b.csv", "set sources.1.name"),
        ("destination: again", 'line 4: not valid YAML ("destination" stands twice'),
        ("encoder: {name: a/b, options: {token: hunter2}}", "HF_TOKEN"),
        ("audio: [", "not valid YAML"),
        ('storage_options: {"s3://": {key: "{{ $NO_SUCH_VARIABLE }}"}}', "variable NO_SUCH_VARIABLE"),
        ('storage_options: {"s3://": {key: "{{ prefect.blocks.secret.a }}"}}', "Only a flow"),
        ("classes: https://me:hunter2@example.org/names.txt", "Move it to storage_options"),
    ],
)
def test_a_wrong_recipe_names_the_cause(load, text, words):
    with pytest.raises(UsageError) as caught:
        load(BASE + text)
    assert words in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_nested_options_and_several_references(monkeypatch):
    monkeypatch.setenv("HOST", "minio")
    overrides = [
        "sources.0.split=测试",
        'storage_options.s3://a.b.client_kwargs={endpoint_url: "{{ $HOST }}.{{ $HOST }}"}',
    ]
    recipe = load_recipe({"destination": "out", "sources": ["/raw"]}, overrides)
    assert recipe.storage_options == {"s3://a.b": {"client_kwargs": {"endpoint_url": "minio.minio"}}}
    assert (recipe.sources[0].path, recipe.sources[0].split) == ("/raw", "u6d4bu8bd5")


def test_credentials_are_not_in_a_recipes_record(load, monkeypatch):
    monkeypatch.setenv("RAW_SECRET", "hunter2")
    recipe = load(BASE, "storage_options.s3://raw.data.secret={{ $RAW_SECRET }}", "storage_options.s3://b.anon=true")
    assert recipe.storage_options == {"s3://raw.data": {"secret": "hunter2"}, "s3://b": {"anon": True}}
    assert "hunter2" not in recipe.model_dump_json() + repr(recipe)


@pytest.mark.parametrize(
    ("override", "holds"),
    [
        ("storage_options.s3://raw.secret=abc", True),
        ("storage_options={s3://raw: {token: abc}}", True),
        ("sources.0.path=https://example.org/a.csv?X-Amz-Signature=abc", True),
        ("storage_options.s3://raw.secret={{ $SECRET }}", False),
        ("storage_options.s3://raw.anon=true", False),
        ("encoder.options.token=abc", True),
        ("text.tokenizer=bytes", False),
    ],
)
def test_a_credential_is_told_from_a_reference(override, holds):
    assert holds_credential(override) is holds


keys = st.lists(
    st.sampled_from(
        ["sources", "0", "1", "path", "filter", "columns", "text", "tokenizer", "storage_options", "x", ""]
    ),
    min_size=1,
    max_size=4,
).map(".".join)


@given(st.lists(st.tuples(keys, st.text("[]{}:, 1a-\"'*", max_size=8)), max_size=3))
def test_any_override_gives_a_recipe_or_a_message(pairs):
    try:
        recipe = load_recipe({"destination": "out", "sources": ["raw"]}, [f"{key}={value}" for key, value in pairs])
    except UsageError as error:
        assert str(error).endswith((".", "?"))  # noqa: PT017
    else:
        assert recipe.sources


def doubling(item, levels):
    """A list whose every item names the one before it twice."""
    return "[&a0 {k: v}, " + ", ".join(f"&a{n + 1} " + item.replace("*", f"*a{n}") for n in range(levels)) + "]"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("{a: &a [*a]}", "inside the anchor"),
        ("{a: &a {<<: *a}}", "inside the anchor"),
        ("[" * 600 + "]" * 600, "nested more than"),
        ("{a: " * 600 + "}" * 600, "nested more than"),
        (doubling("[*]", 2000), "nested more than"),
        (doubling("[*, *, *, *]", 20), "aliases stand for more"),
        (doubling("{<<: [*, *, *, *, *, *, *, *]}", 12), "aliases stand for more"),
    ],
    ids=["cycle", "merge cycle", "lists", "mappings", "chain", "bomb", "merge bomb"],
)
@pytest.mark.parametrize("key", ["classes", "storage_options"])
def test_yaml_without_bounds_is_refused_with_its_place(load, key, value, words):
    with pytest.raises(UsageError, match=rf"recipe\.yaml, line 4: .*{words}"):
        load(f"{BASE}{key}: {value}")
    with pytest.raises(UsageError, match=words):
        load(BASE, f"{key}={value}")
    with pytest.raises(UsageError, match=words):
        refuse_credentials([f"storage_options={value}"])


def test_other_settings_that_cannot_be_loaded_are_refused(load):
    endless = {"destination": "out"}
    endless["sources"] = [endless]
    with pytest.raises(UsageError, match="holds itself"):
        load_recipe(endless)
    for override in ("encoder.options" + ".a" * 2000 + "=1", "encoder.options.day=2020-13-45"):
        with pytest.raises(UsageError, match=r"encoder\.options"):
            load(BASE, override)


def test_anchors_and_merges_still_work(load):
    recipe = load("destination: out\nsources:\n  - &one {path: a, split: test}\n  - {<<: *one, path: b, name: b}")
    assert [source.split for source in recipe.sources] == ["test", "test"]
