"""Which names mean the same model: those that differ only by a date, version or region affix."""

import re
from functools import lru_cache

_PREFIX = re.compile(r"^(?:.*/models/|models/|(?:us|us-gov|eu|apac|au|jp|ca|global|regional)\.)")
_SUFFIX = re.compile(
    r"(?:[-@:]\d{8}|[-@]\d{4}-\d\d-\d\d|-preview-\d\d-(?:\d\d|\d{4})|[-@]\d{3,4}|[-@]v\d+(?::\d+)?|:\d+|[-@]latest|@default)$"
)


@lru_cache(maxsize=4096)
def spellings(model: str) -> tuple[str, ...]:
    """The name, and then each shorter one that it is a dated, versioned or regional form of."""
    names = [model.strip().lower()]
    while len(names) < 6 and len(names[-1]) < 300 and (shorter := _SUFFIX.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    return tuple(dict.fromkeys(form for name in names for form in (name, _PREFIX.sub("", name))))
