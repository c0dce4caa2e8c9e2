"""OpenAI's transcription, which some models bill by the token and others by the second."""

from truemeter.adapter import Calls, Format, Ignored, Json, Meaning, Reading

FIELDS: dict[str, Meaning] = {
    "type": Ignored("says which of the other fields are present"),
    "input_tokens": "input",
    "output_tokens": "output",
    "total_tokens": "total",
    "input_token_details.text_tokens": "input.text",
    "input_token_details.audio_tokens": "input.audio",
    "seconds": "units.seconds",
}


def refine(reading: Reading, _: Json) -> None:
    reading.tokenless = not reading.counts and "seconds" in reading.groups.get("units", ())
    if (sent := reading.counts.get("input")) and "input" not in reading.groups:
        reading.review("modality-not-reported", f"the usage does not say how many of {sent} input tokens are audio")


def _fold(calls: Calls, event: Json) -> None:
    calls.merge(event, "usage")
    calls.closed = calls.closed or event.get("type") == "transcript.text.done"


FORMAT = Format(
    name="openai.transcription",
    fields=FIELDS,
    is_body=lambda body: isinstance(body.get("text"), str) and body.get("type") is None,
    is_usage=lambda usage: usage.get("type") in ("tokens", "duration"),
    is_event=lambda event: str(event.get("type")).startswith("transcript.text."),
    refine=refine,
    fold=_fold,
)
