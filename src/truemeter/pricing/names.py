"""Which names mean the same model: those that differ only by a date, version or region affix."""

import re
from functools import lru_cache

_PREFIX = re.compile(r"^(?:.*/models/|models/|google/|(?:us|us-gov|eu|apac|au|jp|ca|global|regional)\.)")
_DATE = r"[-@:]\d{8}|[-@]\d{4}-\d\d-\d\d"
_SUFFIX = re.compile(
    rf"(?:{_DATE}|-preview-\d\d-(?:\d\d|\d{{4}})|[-@]\d{{3,4}}|[-@]v\d+(?::\d+)?|:\d+|[-@]latest|@default)$"
)


def undated(model: str) -> str:
    return re.sub(f"(?:{_DATE})$", "", model)


@lru_cache(maxsize=4096)
def spellings(model: str) -> tuple[str, ...]:
    """The name, and then each shorter one that it is a dated, versioned or regional form of."""
    names = [model.strip().lower()]
    if names[0].startswith("arn:"):
        names.append(names[0].rpartition("/")[2])
    while len(names) < 6 and len(names[-1]) < 300 and (shorter := _SUFFIX.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    return tuple(dict.fromkeys(form for name in names for form in (name, _PREFIX.sub("", name))))


@lru_cache(maxsize=4096)
def card_names(model: str, region: str | None) -> tuple[str, ...]:
    """The names that a card for this model may have, the closest first.

    A body from Bedrock names the bare model, and leaves the id that it was called by to be put together again.
    """
    names = spellings(model)
    if region is None or not names[0].startswith(("claude-", "openai.")):
        return names
    whole = f"anthropic.{names[0]}" if names[0].startswith("claude-") else names[0]
    ids = (f"{profile}{whole}{version}" for profile in (f"{region}.", "") for version in ("-v1:0", "-v2:0", "-v1", ""))
    return tuple(dict.fromkeys((*ids, *names)))
