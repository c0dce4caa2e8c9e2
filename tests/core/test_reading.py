"""An adapter's `refine` has no way to put an unchecked number into a record."""

from decimal import Decimal

import pytest

import truemeter as tm
from truemeter import errors, findings
from truemeter.adapter import Rows, Serves
from truemeter_adapters.formats import openai_chat

USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}


def read(refine, usage=USAGE, options=None, **declared):
    declared = {"cache": "included", "reasoning": "included", "source": "this test", **declared}
    served = Serves(openai_chat.FORMAT, refine=refine and (lambda reading, _: refine(reading)), **declared)
    record = tm.normalize(usage, provider=tm.Adapter("acme", serves=[served]), **options or {})
    assert tm.UsageRecord.model_validate_json(record.model_dump_json()) == record
    return record


@pytest.mark.parametrize("bad", [-1000, 1.5, True, "many", 10**13, float("nan")])
@pytest.mark.parametrize(
    "way_in",
    [
        lambda reading, bad: reading.set("cache_read", bad),
        lambda reading, bad: reading.default("reasoning", bad),
        lambda reading, bad: reading.replace("input", bad),
        lambda reading, bad: reading.add("input", bad),
        lambda reading, bad: reading.add("units.web_search", bad),
        lambda reading, bad: reading.set("ttl.1h", bad),
        lambda reading, bad: reading.bill_instead("less", input=bad, output=1),
        lambda reading, bad: reading.add_part({**USAGE, "prompt_tokens": bad}, kind="x", model="m", inside=False),
    ],
)
def test_every_way_in_checks_its_count(way_in, bad):
    assert "unusable-value" in [finding.code for finding in read(lambda reading: way_in(reading, bad)).findings]


@pytest.mark.parametrize(
    "code",
    [
        "reading.counts['input'] = -1000",
        "reading.counts = {'input': -1000}",
        "reading.group('units')['web_search'] = -1",
        "reading.cost = -1",
        "reading.model = 4",
        "reading.set('inptu', 1)",
        "reading.add_part({}, kind='x', model='m', inside=False).add_part({}, kind='y', model='m', inside=False)",
    ],
)
def test_there_is_no_other_way_in(code):
    with pytest.raises(errors.AdapterError):
        read(lambda reading: exec(code, {"reading": reading}))


def test_a_tier_that_is_no_name_asks_for_review_and_replaces_the_one_before():
    record = read(lambda reading: (reading.set("service_tier", "flex"), reading.set("service_tier", 5)))
    assert (record.service_tier, [finding.code for finding in record.findings]) == (None, ["unusable-value"])


def test_what_each_way_in_does():
    def refine(reading):
        reading.default("output", 9)
        reading.default("reasoning", 9)
        reading.replace("input", 700)
        reading.add("input", 30)
        reading.add("units.seconds", "0.1")
        reading.add("units.seconds", 0.2)
        reading.set("cost", "0.5")
        reading.set("model", "m")

    record = read(refine)
    assert (record.total_input_tokens, record.total_output_tokens, record.reasoning_tokens) == (730, 50, 9)
    assert (record.units, record.reported_cost, record.model) == ({"seconds": Decimal("0.3")}, Decimal("0.5"), "m")
    assert record.findings == ()


def test_a_fee_that_only_a_part_has_is_not_lost_in_silence():
    record = read(lambda reading: reading.add_part(USAGE, kind="x", model="m", inside=False).set("units.web_search", 3))
    assert [finding.code for finding in record.findings] == ["fee-dropped"]


def test_a_call_that_is_measured_in_units_and_has_none_is_missing():
    assert read(lambda reading: reading.units_only(), {"object": "chat.completion"}).status == "missing"


def test_numbers_in_place_of_rows_are_unknown():
    body = {"object": "chat.completion", "usage": {**USAGE, "cached": [400]}}
    assert read(None, body, fields={"cached": Rows("ttl", "ttl", "tokens")}).needs_review


def test_two_charges_that_disagree_give_none():
    fields = {"cost": "cost", "charge": "cost"}
    same, other = (read(None, {**USAGE, "cost": 0.5, "charge": charge}, fields=fields) for charge in ("0.50", 0.6))
    assert (same.reported_cost, same.needs_review) == (Decimal("0.5"), False)
    assert (other.reported_cost, other.needs_review) == (None, True)


def test_a_sum_past_the_limit_is_unknown():
    assert read(lambda reading: reading.add("input", 10**12)).total_input_tokens is None


@pytest.mark.parametrize(
    ("kind", "details"),
    [
        ("cache", {"prompt_tokens_details": {"cached_tokens": 400}}),
        ("cache", {"prompt_tokens_details": {"cache_write_tokens": 400}}),
        ("reasoning", {"completion_tokens_details": {"reasoning_tokens": 40}}),
    ],
)
def test_a_count_that_was_said_never_to_come_needs_review_unless_the_caller_gives_its_convention(kind, details):
    usage, other = {**USAGE, **details}, "reasoning" if kind == "cache" else "cache"
    assert [finding.code for finding in read(None, usage, never_reports=(kind,)).findings] == ["unexpected-count"]
    assert not read(None, usage, {f"{kind}_convention": "included"}, never_reports=(kind,)).findings
    assert not read(None, usage, never_reports=(other,)).findings


def test_declared_headers_are_read_in_any_letter_case_and_no_other_is_kept():
    headers = {"X-Cached": "400", "Set-Cookie": "secret"}
    record = read(None, options={"headers": headers}, headers={"x-cached": "cache_read"})
    assert (record.fresh_input_tokens, record.raw) == (600, {**USAGE, "x-cached": "400"})


def test_a_finding_that_this_release_does_not_know_leaves_the_range_open():
    record = tm.normalize(USAGE, provider="openai", model="gpt-4o")
    later = tm.Finding(code="from-a-later-release", severity="review", message="?")
    bill = tm.price(record.model_copy(update={"findings": (later,)}))
    assert (bill.total, bill.low, bill.high) == (None, 0, None)


def test_a_kind_of_finding_is_declared_once_and_a_review_has_an_effect():
    with pytest.raises(errors.AdapterError, match="already declared"):
        findings.note("stream-cut", "something else")
    with pytest.raises(errors.AdapterError, match="effect"):
        findings.review("harmless", "it withholds nothing", findings.Effect.NONE)
