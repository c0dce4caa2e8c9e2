"""OpenAI. Cache reads, cache writes and reasoning are all shares of the main counters."""

import math
from dataclasses import replace

from truemeter.adapter import Adapter, Format, Json, Reading, Serves, to_amount
from truemeter_adapters import free
from truemeter_adapters.formats import (
    openai_batch,
    openai_chat,
    openai_decisions,
    openai_embeddings,
    openai_images,
    openai_live,
    openai_realtime,
    openai_responses,
    openai_run,
    openai_session,
    openai_speech,
    openai_transcription,
    openai_video,
)
from truemeter_adapters.listings.openai import LISTING

_SOURCE = "the openai package's types; developers.openai.com/api/docs/guides/prompt-caching"


def _serves(format: Format) -> Serves:
    return Serves(format, cache="included", reasoning="included", source=_SOURCE, documented=("cache", "reasoning"))


def _search_models(reading: Reading, _: Json) -> None:
    """A chat search model searches on every call, which is charged and not reported."""
    if "-search-" in (reading.model or "") and reading.counts:
        reading.set("units.web_search", 1)


def _whole_seconds(reading: Reading, _: Json) -> None:
    """Where the API gives both, the billed seconds are the `duration` rounded up."""
    if duration := to_amount(reading.raw.get("duration")):
        reading.replace("units.seconds", math.ceil(duration))


FREE = (
    *free.COMMON,
    "/moderations",
    "/content_provenance_checks",
    "/audio/voices",
    "/videos/characters",
    "/fine_tuning/alpha/graders/validate",
    "/evals(?:/[^/]+)?",
    "/agents(?:/(?!sessions)[^/]+)?",
    "/agents/automations/[^/]+(?:/resume)?",
    "/realtime/(?:transcription_)?sessions",  # these only make a key
    "/(?:realtime/calls|live/sessions)/[^/]+/(?:hangup|refer|reject)",
    "/projects/[^/]+/(?:(?:groups|users)/[^/]+/)?roles(?:/[^/]+)?",
    free.under("agents/(?:environments|history_stores|memory_stores)", "audio/voice_consents"),
    free.under("chatkit", "conversations", "checkpoints"),
)

adapter = Adapter(
    "openai",
    prices=LISTING,
    aliases=["text-completion-openai"],
    hosts=["api.openai.com", "mtls.api.openai.com", "mtls-{region}.api.openai.com", "{region}.api.openai.com"],
    free_paths=FREE,
    serves=[
        _serves(openai_responses.FORMAT),
        replace(_serves(openai_chat.LEGACY), never_reports=("cache", "reasoning"), include_usage=True),
        replace(_serves(openai_chat.FORMAT), refine=_search_models, include_usage=True),
        _serves(openai_embeddings.FORMAT),
        _serves(openai_images.FORMAT),
        replace(_serves(openai_transcription.FORMAT), refine=_whole_seconds),
        _serves(openai_live.FORMAT),  # before Realtime, whose events have the same prefixes
        _serves(openai_realtime.FORMAT),
        _serves(openai_speech.FORMAT),
        _serves(openai_decisions.FORMAT),
        _serves(openai_batch.FORMAT),
        _serves(openai_video.FORMAT),
        _serves(openai_run.FORMAT),
        _serves(openai_session.FORMAT),
    ],
)
