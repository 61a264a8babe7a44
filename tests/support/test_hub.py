"""Hub models, against a local server that stands in for the hub."""

import hashlib
import re
import shutil
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants, get_session, hf_hub_download

import vocal
from tests.manual import code_in
from tests.servers import serving
from vocal.detectors.detectron.weights import locate_weights
from vocal.encoders.sam import SAM
from vocal.encoders.towers import open_clip_towers
from vocal.params import DETR, Params
from vocal.support.errors import VocalError
from vocal.support.hub import REVISIONS, cached_file, downloading, offline_first, revision_of
from vocal.support.pretrained import load_pretrained, model_key, require_model

PINNED, OTHER, NEWEST = "google/siglip-base-patch16-224", "someone/model", "b" * 40
GATED = "someone/gated"


@pytest.fixture
def hub(tmp_path, monkeypatch, siglip):
    """It serves the stand-in SigLIP under any name, and notes each request. `dropped` files break off.

    `failing` has the statuses with which a file's next requests are answered; None closes the connection.
    """
    requests, dropped, failing = [], set(), {}

    def respond(path, *_):
        requests.append(path)
        if GATED in path:
            return 401, {"X-Error-Code": "GatedRepo", "X-Request-Id": "Root=1-2"}, b""
        revision, _, name = path.partition("/resolve/")[2].partition("/")
        if failing.get(name):
            return failing[name].pop(), {}, b""
        if not (file := Path(siglip, name)).is_file():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        commit, content = NEWEST if revision == "main" else revision, file.read_bytes()
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()}
        return 200, headers | {"Content-Length": len(content)}, content[:10] if name in dropped else content

    def keep(model, revision, source):
        folder = tmp_path / f"models--{model.replace('/', '--')}"
        shutil.copytree(source, folder / "snapshots" / revision)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(revision)
        return folder / "snapshots" / revision

    monkeypatch.setattr(
        "http.server.BaseHTTPRequestHandler.do_HEAD", lambda self: self.do_GET(), raising=False
    )
    with serving(respond) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield SimpleNamespace(requests=requests, keep=keep, dropped=dropped, failing=failing)
    revision_of.cache_clear()


@pytest.fixture
def disconnect(hub, monkeypatch):
    """Moves the hub to a port of this test's own, on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"

        def move():
            monkeypatch.setattr(constants, "ENDPOINT", address)
            template = address + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

        yield move


@pytest.fixture
def waits(monkeypatch):
    """The pauses between the hub client's tries are noted, and not made."""
    noted = []
    for module in ("utils._http", "file_download"):
        monkeypatch.setattr(f"huggingface_hub.{module}.time", SimpleNamespace(sleep=noted.append))
    return noted


def test_the_default_models_are_pinned():
    params = Params()
    models = {part.model for part in (params.encoder, params.describe, params.backtranslate)}
    models |= {params.regions.network, DETR, SAM}
    assert models | {params.encoder.appearance, params.centernet2.backbone_weights} <= REVISIONS.keys()


@pytest.mark.parametrize("model", [PINNED, OTHER])
def test_a_model_on_this_machine_needs_no_request(hub, siglip, model):
    folder = hub.keep(model, revision := REVISIONS.get(model, "a" * 40), siglip)
    require_model("key", model)
    for part in ("AutoConfig", "AutoModel", "AutoTokenizer", "AutoImageProcessor"):
        load_pretrained(part, model)
    assert locate_weights(model) == folder / "model.safetensors"
    assert model_key(model) == f"{model}@{revision}"
    assert hub.requests == []


def test_nor_does_one_of_open_clip(hub, clip):
    hub.keep(OTHER, "a" * 40, clip.removeprefix("local-dir:"))
    open_clip_towers(f"hf-hub:{OTHER}", None, torch.device("cpu"))
    assert model_key(f"hf-hub:{OTHER}").endswith("a" * 40)
    assert model_key("openai") == "openai"
    assert hub.requests == []
    assert not constants.HF_HUB_OFFLINE


@pytest.mark.parametrize(("model", "revision"), [(PINNED, REVISIONS[PINNED]), (OTHER, NEWEST)])
def test_what_is_lacking_is_downloaded_at_the_revision_of_the_key(hub, tmp_path, model, revision):
    assert model_key(model) == f"{model}@{revision}"
    require_model("key", model)
    load_pretrained("AutoModel", model)
    assert [path.parent.name for path in tmp_path.glob("*/snapshots/*/model.safetensors")] == [revision]


def test_a_tokenizer_is_not_made_up_from_a_config_alone(hub, tmp_path):
    (tmp_path / "part").mkdir()
    (tmp_path / "part/config.json").write_text('{"model_type": "gpt2"}')
    hub.keep(OTHER, "a" * 40, tmp_path / "part")
    assert load_pretrained("AutoTokenizer", OTHER).get_vocab()["z"] == 30


def test_a_gated_model_is_called_so_with_the_remedy(hub):
    for attempt in (
        lambda: require_model("describe.model", GATED),
        lambda: load_pretrained("AutoTokenizer", GATED),
        lambda: load_pretrained("AutoModel", GATED, revision=NEWEST),  # as transformers reports it
        lambda: locate_weights(GATED),
    ):
        with pytest.raises(VocalError, match=rf"^(describe.model: )?{GATED} is a gated model\..*HF_TOKEN$"):
            attempt()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: require_model("encoder.model", PINNED),
        lambda: load_pretrained("AutoModel", PINNED),
        lambda: locate_weights(PINNED),
    ],
)
def test_without_a_connection_one_line_gives_the_size_and_the_remedy_with_no_retry(
    disconnect, waits, attempt
):
    disconnect()
    expected = rf"^{PINNED} \(820 MB\) must be downloaded, but 127.0.0.1 cannot be reached.*HF_HUB_CACHE.*\Z"
    with pytest.raises(VocalError, match=expected):
        attempt()
    assert waits == []


def test_so_it_is_for_any_model_and_in_offline_mode(hub, waits, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for attempt in (
        lambda: vocal.Detector("mug", model=OTHER),
        lambda: model_key(OTHER),
        lambda: open_clip_towers(f"hf-hub:{OTHER}", None, torch.device("cpu")),
    ):
        with pytest.raises(VocalError, match="must be downloaded, but HF_HUB_OFFLINE is set"):
            attempt()
    assert hub.requests == waits == []


@pytest.mark.parametrize("load", [locate_weights, lambda model: load_pretrained("AutoModel", model)])
def test_a_dropped_download_is_one_line_and_the_next_run_goes_on(hub, waits, caplog, load):
    require_model("key", PINNED)
    hub.dropped.add("model.safetensors")
    with pytest.raises(VocalError, match=rf"^the connection dropped while downloading {PINNED};.*again.*\Z"):
        load(PINNED)
    assert waits and not caplog.records
    hub.dropped.clear()
    hub.requests.clear()
    load(PINNED)
    assert any(path.endswith("model.safetensors") for path in hub.requests)
    assert not any(path.endswith("/config.json") for path in hub.requests)


def test_a_folder_that_is_brought_after_a_dropped_download_needs_no_connection(
    hub, disconnect, waits, siglip, tmp_path, monkeypatch
):
    hub.dropped.add("model.safetensors")
    with pytest.raises(VocalError, match="dropped"):
        load_pretrained("AutoModel", PINNED)
    disconnect()
    brought = tmp_path / "brought"
    shutil.copytree(siglip, brought / f"models--{PINNED.replace('/', '--')}/snapshots" / REVISIONS[PINNED])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(brought))
    assert load_pretrained("AutoModel", PINNED).config.model_type == "siglip"


@pytest.mark.parametrize("status", [200, 400, 401, 403, 418, 429, 500, 503, None])
def test_a_file_that_fails_is_never_done_without(hub, waits, status):
    hub.failing["tokenizer_config.json"] = [status] * 50
    with pytest.raises(VocalError, match=rf"\A.*{OTHER}.*\Z"):
        load_pretrained("AutoTokenizer", OTHER)
    hub.failing.clear()
    load_pretrained("AutoTokenizer", OTHER)
    assert cached_file(OTHER, "tokenizer_config.json", NEWEST)


@pytest.mark.parametrize("status", [403, 404])
def test_nor_is_it_by_a_library_that_loads_offline_first(hub, waits, status):
    def load():
        with suppress(OSError):
            hf_hub_download(OTHER, "tokenizer_config.json")
        return hf_hub_download(OTHER, "config.json")

    hub.failing["tokenizer_config.json"] = [status]
    with pytest.raises(VocalError, match=f"answered {status}"):
        offline_first(load)
    offline_first(load)
    assert cached_file(OTHER, "tokenizer_config.json", NEWEST)


def test_a_failure_that_a_retry_mends_and_a_mirrors_plain_404_are_no_errors(hub, waits):
    hub.failing |= {"tokenizer_config.json": [503], "added_tokens.json": [404] * 50}
    load_pretrained("AutoTokenizer", PINNED)
    assert cached_file(PINNED, "tokenizer_config.json", REVISIONS[PINNED])


def test_the_server_that_a_file_has_moved_to_counts_and_no_other_request_does(hub):
    def respond(path, *_):
        return (302, {"Location": "/stored"}, b"") if "/resolve/" in path else (403, {}, b"")

    with serving(respond) as address:
        with downloading(OTHER):
            get_session().get(f"{address}/api/news")
        with pytest.raises(VocalError, match="answered 403"), downloading(OTHER):
            get_session().get(f"{address}/{OTHER}/resolve/main/spiece.model")


def test_a_copy_that_lacks_its_tokenizers_settings_is_completed(hub, siglip):
    (lost := hub.keep(PINNED, REVISIONS[PINNED], siglip) / "tokenizer_config.json").unlink()
    load_pretrained("AutoTokenizer", PINNED)
    assert lost.is_file()


@pytest.mark.parametrize("status", [403, 429, 503])
@pytest.mark.parametrize("load", [partial(require_model, "key"), locate_weights, model_key])
def test_a_refusal_by_the_hub_is_one_line_with_its_status(hub, waits, caplog, load, status):
    hub.failing |= {name: [status] * 50 for name in ("config.json", "model.safetensors")}
    with pytest.raises(VocalError, match=rf"^127.0.0.1 answered {status} .* downloading {OTHER};.*\Z"):
        load(OTHER)
    assert not caplog.records


@pytest.mark.parametrize("load", [locate_weights, partial(load_pretrained, "AutoModel")])
def test_so_is_a_failed_transfer_without_its_signed_address(hub, monkeypatch, load):
    def fail(*_, **__):
        raise RuntimeError("CAS service error:\nno reply from https://store.example/a?signature=sesame")

    require_model("key", PINNED)
    monkeypatch.setattr("huggingface_hub.file_download.http_get", fail)
    with pytest.raises(VocalError, match=r"^the transfer failed \(CAS .* https://store.example\) while.*\Z"):
        load(PINNED)


def test_the_manual_fetches_the_pinned_revisions_of_the_default_detector():
    listed = dict(re.findall(r"^fetch (\S+) +(\w+)", code_in("install.md", "sh"), re.MULTILINE))
    params = Params()
    assert listed.keys() >= {params.regions.network, params.encoder.model, params.encoder.appearance}
    assert listed.items() <= REVISIONS.items()
