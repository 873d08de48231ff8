"""obstore reaches the same objects as s3fs, with the same credentials."""

import json
import multiprocessing
import random
import re
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote_plus

import fsspec
import pytest

from shardwright.storage import Storage, native
from shardwright.storage.client import PART
from tests.conftest import shell
from tests.corpora import clip
from tests.storage.stores import Reply, refusal

only_obstore = pytest.mark.parametrize("client", ["obstore"], indirect=True)
ODD_KEYS = ["a b", "a+b", "a%41", "aA", "a#b", "a?b", "é*[~]\\", "a\tb", "a//b", "a/b", "/c", "c", "d/./e", "d/../f"]


def heard(server):
    """The headers of each request from now on."""
    headers = []
    server.intercept = lambda request: headers.append(request.headers)
    return headers


def clients(headers):
    return ["obstore" if "object_store" in one["User-Agent"] else "s3fs" for one in headers]


def test_every_key_is_listed_and_read_with_one_stamp(aws):
    aws.files = {key: key.encode() for key in [*ODD_KEYS, "a/", "c/", "g/"]}
    storage = Storage(aws.options)
    listed = {
        f"{folder}/{file.name}" if folder else file.name: file.stamp
        for folder, files in storage.walk("s3://bucket")
        for file in files
    }
    assert sorted(listed) == sorted(ODD_KEYS)
    for key, stamp in listed.items():
        url = f"s3://bucket/{key}"
        assert storage.read_stamped(url) == (key.encode(), stamp)
        assert storage.read_stamped(url, 0, 1) == (key.encode()[:1], storage.stat(url).stamp)
    assert storage.stat("s3://bucket/a").is_folder
    assert storage.stat("s3://bucket/b") is None


def test_a_listing_with_escaped_keys_is_decoded(store):
    fields = "<Size>1</Size><ETag>&quot;e&quot;</ETag><LastModified>1970-01-01T00:00:01.000Z</LastModified>"
    items = "".join(f"<Contents><Key>{quote_plus(key)}</Key>{fields}</Contents>" for key in ("a b", "a+%41"))
    page = f'<ListBucketResult xmlns="urn:s3">{items}<EncodingType>url</EncodingType></ListBucketResult>'
    store.intercept = lambda request: Reply(200, page.encode())
    assert Storage(store.options).ls("s3://bucket") == [(key, 1, '1:"e"', 1, False) for key in ("a b", "a+%41")]


def test_a_build_moves_its_media_through_obstore_unless_an_option_needs_s3fs(store, build):
    store.files, media = {"raw/a.wav": clip()}, []
    store.intercept = lambda r: (
        media.append(r.headers) if r.name.endswith(".wav") or r.body[257:262] == b"ustar" else None
    )
    build("s3://bucket/raw", "s3://bucket/one", storage_options=store.options)
    options = {"s3://": store.options["s3://"] | {"s3_additional_kwargs": {"ServerSideEncryption": "AES256"}}}
    build("s3://bucket/raw", "s3://bucket/two", storage_options=options)
    assert clients(media) == ["obstore", "obstore", "s3fs", "s3fs"]
    assert media[-1]["x-amz-server-side-encryption"] == "AES256"


@only_obstore
def test_the_configuration_of_fsspec_holds_in_workers(aws, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"s3_additional_kwargs": {"ServerSideEncryption": "AES256"}})
    headers = heard(aws)
    Storage(aws.options).write("s3://bucket/a", b"data")
    assert headers[-1]["x-amz-server-side-encryption"] == "AES256"


@pytest.mark.parametrize(
    ("options", "signer"),
    [
        ({}, "test-key/us-east-1/from-the-environment/None"),
        ({"key": "mine", "secret": "s", "requester_pays": True}, "mine/us-east-1/None/requester"),
        ({"client_kwargs": {"region_name": "eu-west-1"}}, "test-key/eu-west-1/from-the-environment/None"),
        ({"profile": "other"}, "of-the-profile/us-east-1/None/None"),
        ({"anon": True}, None),
    ],
)
def test_requests_are_signed_alike(aws, client, monkeypatch, tmp_path, options, signer):
    (tmp_path / "credentials").write_text("[other]\naws_access_key_id=of-the-profile\naws_secret_access_key=s\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "from-the-environment")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{aws.url}/overruled")
    aws.files["a"], headers = b"data", heard(aws)
    assert Storage({"s3://": aws.options["s3://"] | options}).read("s3://bucket/a") == b"data"
    assert clients(headers) == [client]
    scope = re.search(r"Credential=(.+?)/\d+/(.+?)/", headers[0].get("Authorization", ""))
    extras = f"{headers[0]['x-amz-security-token']}/{headers[0]['x-amz-request-payer']}"
    assert (scope and f"{scope[1]}/{scope[2]}/{extras}") == signer


@only_obstore
def test_credentials_that_expire_are_renewed(aws, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(f"[profile role]\ncredential_process=cat {tmp_path}/issued\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    aws.files["a"], headers = b"data", heard(aws)
    storage, soon = (
        Storage({"s3://": aws.options["s3://"] | {"profile": "role"}}),
        datetime.now(UTC) + timedelta(0, 300),
    )
    for token in ("first", "second"):
        issued = {"Version": 1, "AccessKeyId": "k", "SecretAccessKey": "s", "Expiration": soon.isoformat()}
        (tmp_path / "issued").write_text(json.dumps(issued | {"SessionToken": token}))
        storage.read("s3://bucket/a")
    assert (clients(headers), [one["x-amz-security-token"] for one in headers]) == (
        ["obstore"] * 2,
        ["first", "second"],
    )


@only_obstore
def test_a_bucket_in_another_region_is_followed(aws, monkeypatch):
    monkeypatch.setattr(native, "_REST_SECONDS", 0)
    aws.files["a"], served = b"data", []

    def redirect(request):
        if "/eu-north-1/" not in request.headers["Authorization"]:
            return refusal(301, "PermanentRedirect", x_amz_bucket_region="eu-north-1")
        return served.append(request.headers) if request.command == "GET" else Reply(200, b"", region)

    aws.intercept, region = redirect, (("x-amz-bucket-region", "eu-north-1"),)
    assert [Storage(aws.options).read("s3://bucket/a") for _ in range(2)] == [b"data"] * 2
    assert clients(served) == ["s3fs", "obstore"]


def test_a_large_shard_goes_up_whole_and_replaces_no_other(bucket, client, tmp_path):
    url, storage, path = f"{bucket()}/a", Storage(), tmp_path / "a"
    path.write_bytes(content := random.Random(0).randbytes(PART + 1))
    assert [storage.add(url, path), storage.add(url, path)] == [True, True]
    path.write_bytes(content[::-1])
    assert not storage.add(url, path)
    storage.download(url, path)
    assert path.read_bytes() == content


@only_obstore
def test_a_forked_process_uses_s3fs(aws):
    aws.files["a"], headers, storage = b"data", heard(aws), Storage(aws.options)
    storage.read("s3://bucket/a")
    child = multiprocessing.get_context("fork").Process(target=storage.read, args=["s3://bucket/a"])
    child.start()
    child.join()
    assert (child.exitcode, clients(headers)) == (0, ["obstore", "s3fs"])


def test_a_worker_that_meets_no_fault_imports_no_s3fs(store):
    script = (
        f"import sys; from shardwright.storage import *; go_native(); storage = Storage({store.options})\n"
        "storage.stat(url := 's3://bucket/a'); storage.create(url, b'data'); print(storage.open(url).read())\n"
        "print('s3fs' in sys.modules)"
    )
    assert shell(sys.executable, "-c", script).out.split() == ["b'data'", "False"]
