"""The environment variables that point a program's SDKs at a base URL."""

import re
from collections.abc import Mapping
from pathlib import Path

from truemeter.life.quiet import warn_once

HOP = "TRUEMETER_HOP"
"""Set for a program that is pointed at a hop. Each base URL that goes through the hop starts with its value."""

DEFAULTS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
# These have no one default, so they are followed only where they are set. Bedrock's are not here, since its
# signature covers the host.
OTHERS = (
    "OPENAI_API_BASE",
    "ANTHROPIC_API_BASE",
    "AZURE_OPENAI_ENDPOINT",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
)
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t\"']*([^\s\"'#]+)", re.MULTILINE)


def base_urls(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """By variable, where a program that starts in `folder` with this environment would send its requests.

    A default is left out where the program may have a URL from elsewhere. Our variable would win over that URL, and
    so send the program's keys and prompts to another provider.
    """
    given = {name: url for name in (*DEFAULTS, *OTHERS) if (url := env.get(name, "").strip())}
    urls = DEFAULTS | given
    if "OPENAI_API_BASE" in given and "OPENAI_BASE_URL" not in given:
        del urls["OPENAI_BASE_URL"]  # LiteLLM reads both
    # A .env file is never followed, since the program may not load it, and it may come from a stranger's repository.
    for file in (each / name for each in (folder, *folder.parents) for name in (".env", ".env.local")):
        for name, url in _assignments(file):
            ours = "OPENAI_BASE_URL" if name == "OPENAI_API_BASE" else name
            if ours in urls and ours not in given and url.rstrip("/") != urls[ours]:
                del urls[ours]
                warn_once(f"{file} sets {name}, so calls that use it are not counted. To count them, export {ours}")
    return urls


def _assignments(file: Path) -> list[tuple[str, str]]:
    try:
        return _ASSIGNMENT.findall(file.read_text("utf-8-sig", "replace")) if file.is_file() else []
    except OSError:
        return []  # the program cannot read it either


def without_proxy_for(host: str, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep requests for `host` away from an HTTP proxy, if the environment names one."""
    hosts = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if hosts == "*" or not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},{host}".lstrip(","))
