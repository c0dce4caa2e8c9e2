"""Gemini's embedContent, and Vertex's predict, which counts tokens for each embedding instead."""

from truemeter.adapter import Format, Ignored, Json, Reading, each, findings, text, to_count, view
from truemeter_adapters.formats import gemini_common
from truemeter_adapters.formats.gemini_common import FIELDS, KEYS, details, wire
from truemeter_adapters.requests.gemini_embeddings import read_request

_MULTIMODAL = {"textEmbedding", "imageEmbedding", "videoEmbeddings"}
_USUAL_INTERVAL = 15
"""The shortest segments of a video, in seconds, that have the lowest rate."""


def _is_body(body: Json) -> bool:
    if "embedding" in body or "embeddings" in body:
        return True
    return any("embeddings" in one or not _MULTIMODAL.isdisjoint(one) for one in each(body.get("predictions")))


def _find_usage(body: Json) -> object:
    if "usageMetadata" in body:
        return body["usageMetadata"]
    embeddings = each(body.get("embeddings")) or [view(p.get("embeddings")) for p in each(body.get("predictions"))]
    statistics = [embedding.get("statistics") for embedding in embeddings]
    return {"statistics": statistics} if any(statistics) else None


def _refine(reading: Reading, body: Json) -> None:
    if statistics := each(reading.raw.get("statistics")):
        counts = [to_count(wire(item).get("tokenCount")) for item in statistics]
        known = [count for count in counts if count is not None]
        reading.set("input", sum(known) if len(known) == len(counts) else "not counted for every embedding")
    elif predictions := [one for one in each(body.get("predictions")) if not _MULTIMODAL.isdisjoint(one)]:
        _multimodal(reading, predictions)
    gemini_common.refine(reading, body)


def _multimodal(reading: Reading, predictions: list[Json]) -> None:
    """Vertex's multimodalembedding has no usage. It is billed by the character, the image and the second of video."""
    reading.units_only()
    for prediction in predictions:
        reading.add("units.input_image", 1 if "imageEmbedding" in prediction else None)
        for place, segment in enumerate(each(prediction.get("videoEmbeddings"))):
            # Google's JSON can leave out a 0, at which only the first segment starts.
            start = to_count(segment.get("startOffsetSec", None if place else 0))
            if start is None or (end := to_count(segment.get("endOffsetSec"))) is None:
                reading.flag(findings.FEE_DROPPED, "a segment of the video does not say when it starts or ends")
            else:
                reading.add("units.input_video_seconds", end - start)
    instances = each((reading.asked or {}).get("instances"))
    if not instances and any(prediction.keys() - {"imageEmbedding"} for prediction in predictions):
        reading.flag(findings.FEE_DROPPED, "only the request has the text's length and the video's rate: pass it")
    for instance in instances:
        reading.add("units.characters", len(text(instance.get("text")) or "") or None)
        interval = to_count(view(view(instance.get("video")).get("videoSegmentConfig")).get("intervalSec"))
        if interval and interval < _USUAL_INTERVAL:
            reading.flag(findings.FEE_DROPPED, "a video that is cut into short segments has a higher rate")


FORMAT = Format(
    name="gemini.embeddings",
    demand=read_request,
    fields={
        **FIELDS,
        "promptTokenDetails": details("input"),
        "statistics": Ignored("each embedding's token_count, which is added up into the input"),
    },
    is_body=_is_body,
    keys=KEYS,
    respell=gemini_common.respell,
    find_usage=_find_usage,
    paths=("/models/(?!imagen)(?P<model>[^/:]+):(?:embedContent|batchEmbedContents|predict)",),
    refine=_refine,
    from_request=("instances",),
    keep=(*sorted(_MULTIMODAL), "startOffsetSec", "endOffsetSec"),
)
