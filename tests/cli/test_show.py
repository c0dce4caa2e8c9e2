import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import wire

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = "=\x1b[2J[bold red]x[/]\u202e"


def test_a_zero_and_not_reported_look_different(cli, tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 0}}
    (tmp_path / "a.json").write_text(json.dumps(wire.chat(usage)), "utf-8-sig")
    shown = cli("show", tmp_path / "a.json", "--provider", "openai", "--rates", EXAMPLES / "rates.toml")
    assert shown.code == 0 and "1,000 0 not reported 7 not reported" in " ".join(shown.out.split())
    assert "cache included" in shown.out and "$0.001035" in shown.out and "rate-card" in shown.out


def test_a_stream_from_stdin_as_json():
    command = [sys.executable, "-m", "truemeter", "show", "--provider", "anthropic", "--json"]
    done = subprocess.run(
        command, input=(EXAMPLES / "responses/anthropic.sse").read_bytes(), capture_output=True, check=True
    )
    assert json.loads(done.stdout)["usage"]["total_input_tokens"] == 2600


def test_a_hostile_model_name_stays_text_and_an_unknown_price_exits_1(cli, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(wire.chat({"prompt_tokens": 1, "completion_tokens": 1}, HOSTILE)))
    shown = cli("show", tmp_path / "a.json", "--provider", "openai")
    assert shown.code == 1 and r"=\x1b[2J[bold red]x[/]\u202e" in shown.out and "\x1b" not in shown.out


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "it is empty"),
        (b'{"usage": {"prompt_tokens": 1', "not JSON"),
        (b"hello", "none of the formats"),
        (b"[1, 2]", "none of the formats"),
        (b"[]", "no events"),
        (b"\x89PNG\r\n\x1a\n\0\0", "none of the formats"),
        ("{}".encode("utf-16"), "UTF-16"),
        (json.dumps(wire.message({"input_tokens": 1})).encode(), "Check that the provider"),
        (None, "cannot read"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(cli, tmp_path, content, said):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    shown = cli("show", tmp_path / "bad", "--provider", "openai")
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1) and said in shown.err and "bad" in shown.err


def test_providers_lists_conventions_and_what_stands_behind_them(cli):
    rows = {(row["provider"], row["format"]): row for row in json.loads(cli("providers", "--json").out)}
    assert [rows["xai", api]["reasoning"] for api in ("openai.chat", "openai.responses")] == ["additive", "included"]
    assert rows["llamacpp", "anthropic.messages"]["fixtures"] == ["recorded"]
    assert "included (unverified)" in next(line for line in cli("providers").out.splitlines() if "together" in line)
