"""Descriptions from OpenAI, or from any server that speaks its chat API."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from vocal.params import DescribeParams
from vocal.support.cache import cached_replies, digest
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.progress import progress

_INSTRUCTION = "Answer in one plain sentence of at most 30 words that names the object."
_CLIENT_RETRIES = 6
# Reasoning counts against the limit and can leave too little room for the answer, hence a second, larger one.
_TOKEN_LIMITS = (512, 4096)
# How Azure, OpenAI and proxies such as LiteLLM word an HTTP 400 that is about one prompt's content.
_FILTERED = re.compile(r"content.?(filter|policy|management)|invalid_prompt|usage polic", re.IGNORECASE)


def api_key(params: DescribeParams) -> str:
    if key := os.environ.get("OPENAI_API_KEY", "").strip():
        return key
    if _base_url(params):
        return "unused"  # local servers ask for none, but the client does
    raise VocalError("describe.backend is openai, but OPENAI_API_KEY is not set in the environment")


def _base_url(params: DescribeParams) -> str | None:
    return params.base_url or os.environ.get("OPENAI_BASE_URL") or None


def ask_openai(
    params: DescribeParams, questions: Sequence[str], instruction: str = _INSTRUCTION
) -> list[str]:
    """One answer for each question; an empty one where the model refused, said nothing or was cut off."""
    prompts = [f"{question} {instruction}" for question in questions]
    key = digest("openai", _base_url(params), params.model)
    replies = cached_replies(key, prompts, partial(_request_all, params))
    if unanswered := [question for question, reply in zip(questions, replies, strict=True) if not reply]:
        warn(f"{params.model} refused, left empty or did not finish: {abridge(unanswered, 3)}")
    return replies


def _request_all(params: DescribeParams, prompts: list[str], store: Callable[[str, str], None]) -> None:
    import openai

    key = api_key(params)
    client = openai.OpenAI(api_key=key, base_url=_base_url(params), max_retries=_CLIENT_RETRIES)

    def request(prompt: str) -> None:
        # No `temperature`, `stop` or `n`: some models refuse the first two and some servers ignore the last.
        for limit in _TOKEN_LIMITS:
            try:
                reply = client.chat.completions.create(
                    model=params.model,
                    messages=[{"role": "user", "content": prompt}],
                    max_completion_tokens=limit,
                )
            except openai.BadRequestError as error:
                if _FILTERED.search(f"{error.code} {error}"):
                    return  # not stored: a filter may relent, and the next run asks again
                raise
            if not getattr(reply, "choices", None):
                raise VocalError(f"{client.base_url} did not answer with a chat completion")
            choice = reply.choices[0]
            cut_off = choice.finish_reason in ("length", "content_filter")
            text = "" if cut_off else " ".join((choice.message.content or "").split())
            if text or choice.message.refusal or choice.finish_reason == "content_filter":
                break
        store(prompt, text)

    pool = ThreadPoolExecutor(params.concurrency)
    try:
        requests = {pool.submit(request, prompt): prompt for prompt in prompts}
        for finished in progress(as_completed(requests), "Describing", len(requests)):
            finished.result()
    except openai.OpenAIError as error:
        cause = str(error).replace(key, "[key]").rstrip(".")  # servers quote a wrong key back
        advice = "The replies so far are kept; run again to go on"
        if isinstance(error, openai.BadRequestError):
            advice += f". If it refuses only {requests[finished]!r}, describe that class in describe.file"
        raise VocalError(f"{params.model} at {client.base_url}: {cause}. {advice}") from None
    finally:
        pool.shutdown(cancel_futures=True)  # waits for the requests under way, which are paid for
        client.close()
