"""The real `openai` client against a local server."""

import threading
from collections import Counter

import pytest

from tests.servers import chat_server, completion, failure
from vocal.classes import ObjectClass
from vocal.language.describe import describe
from vocal.params import DescribeParams
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError

KEY = "sk-not-a-real-key"


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "none.json").write_text("{}")

    def ask(url, names=("cat", "dog"), **settings):
        params = DescribeParams(
            backend="openai", model="m", base_url=url, file=tmp_path / "none.json", **settings
        )
        return describe([ObjectClass("pets", name, "base") for name in names], params, "auto")

    return ask


def echo(prompt, _):
    return completion(f"About: {prompt}")


def test_requests_run_concurrently_and_use_only_portable_options(ask):
    together = threading.Barrier(5, timeout=20)

    def answer(prompt, request):
        together.wait()
        return echo(prompt, request)

    with chat_server(answer) as (url, requests):
        table = ask(url, concurrency=5)
    assert table["class_id"].to_list() == [0] * 5 + [1] * 5
    assert all("a dog" in text for text in table.filter(class_id=1)["text"])
    assert set(requests[0]) == {"model", "messages", "max_completion_tokens", "authorization"}
    assert requests[0]["authorization"] == f"Bearer {KEY}"


def test_rate_limits_are_retried(ask):
    tries = Counter()

    def answer(prompt, request):
        tries[prompt] += 1
        return failure(429, "slow down") if tries[prompt] < 3 else echo(prompt, request)

    with chat_server(answer) as (url, _):
        assert len(ask(url)) == 10
    assert set(tries.values()) == {3}


def test_an_interrupted_run_pays_for_nothing_twice(ask):
    names, paid, budget = [f"thing {number}" for number in range(40)], [], [70]

    def answer(prompt, request):
        if len(paid) >= budget[0]:
            return failure(402, "out of credit")
        paid.append(prompt)
        return echo(prompt, request)

    with chat_server(answer) as (url, _):
        with pytest.raises(VocalError, match=r"out of credit.*run again"):
            ask(url, names)
        budget[0] = 1000
        assert len(ask(url, names)) == 200
        ask(url, names)
    assert len(paid) == len(set(paid)) == 200


def test_an_empty_reply_is_asked_again_with_room_to_reason(ask):
    def answer(prompt, request):
        return (
            echo(prompt, request)
            if request["max_completion_tokens"] > 1000
            else completion("", None, "length")
        )

    with chat_server(answer) as (url, requests):
        assert len(ask(url)) == 10
    assert len(requests) == 20


def test_a_reply_that_was_cut_off_is_asked_again_and_only_the_whole_one_is_kept(ask):
    def answer(_, request):
        if request["max_completion_tokens"] > 1000:
            return completion("A cat has fur.")
        return completion("A cat has", None, "length")

    with chat_server(answer) as (url, requests):
        for _ in range(2):
            assert ask(url, ["cat"])["text"].to_list() == ["A cat has fur."]
    assert len(requests) == 10


@pytest.mark.parametrize(("reason", "tries"), [("length", 2), ("content_filter", 1)])
def test_a_reply_that_stays_cut_off_is_not_used_or_paid_for_again(ask, capsys, reason, tries):
    def answer(prompt, request):
        return completion("A dog has", None, reason) if "dog" in prompt else echo(prompt, request)

    with chat_server(answer) as (url, requests):
        for _ in range(2):
            assert set(ask(url)["class_id"]) == {0}
            assert "did not finish" in capsys.readouterr().err
    assert len(requests) == 5 + 5 * tries


def test_a_refused_class_keeps_its_name_and_is_reported(ask, capsys):
    def answer(prompt, request):
        return completion(None, refusal="No.") if "dog" in prompt else echo(prompt, request)

    with chat_server(answer) as (url, requests):
        assert set(ask(url)["class_id"]) == {0}
    assert len(requests) == 10
    assert "the name alone is used, for dog" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("The response was filtered.", "content_filter"),
        ("Your prompt was flagged.", "invalid_prompt"),
        ("litellm.ContentPolicyViolationError: AzureException", "400"),
    ],
)
def test_a_content_filter_costs_one_class_and_only_while_it_objects(ask, capsys, message, code):
    barred = ["dog"]

    def answer(prompt, request):
        return (
            failure(400, message, code) if any(word in prompt for word in barred) else echo(prompt, request)
        )

    with chat_server(answer) as (url, requests):
        assert ask(url)["class_id"].to_list() == [0] * 5
        assert "the name alone is used, for dog" in capsys.readouterr().err
        barred.clear()
        assert len(ask(url)) == 10
    assert len(requests) == 15


def test_any_other_bad_request_stops_and_names_the_question(ask):
    with (
        chat_server(lambda *_: failure(400, "Unsupported parameter", "unsupported_parameter")) as (url, _),
        pytest.raises(VocalError, match=r"Unsupported parameter.*a cat.*describe\.file"),
    ):
        ask(url, ["cat"])


def test_a_missing_key_is_named_before_any_request(ask, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(VocalError, match="OPENAI_API_KEY is not set"):
        ask(None)


def test_the_key_reaches_no_message_and_no_file(ask):
    with chat_server(echo) as (url, _):
        ask(url)
    with (
        chat_server(lambda *_: failure(401, f"wrong key {KEY}")) as (url, _),
        pytest.raises(VocalError) as error,
    ):
        ask(url)
    assert "wrong key [key]" in str(error.value)
    files = [path for path in cache_folder().rglob("*") if path.is_file()]
    assert files
    assert not any(KEY.encode() in path.read_bytes() for path in files)
