"""The arithmetic: one set of counts at one card's terms becomes lines.

1. Every token is on exactly one line. A surcharge for writing it is a line on top of that.
2. A used meter with no rate has a line with no amount. It is never free, and never borrows a rate in silence.
3. Where the counts do not settle which rate applies, the sheet keeps the least and the most it can come to.
"""

from decimal import Decimal

from truemeter.money import EXACT, ZERO, tidy
from truemeter.pricing.bill import Line
from truemeter.pricing.terms import Priced, Schedule, Terms
from truemeter.record import Counts, Finding, Severity, assemble

_add, _subtract, _multiply = EXACT.add, EXACT.subtract, EXACT.multiply

# These are charged as plain text unless a card says otherwise. Audio, and any other output, never are.
_LIKE_TEXT = {
    "input": ("text", "image", "video", "document", "unspecified", "modality_unspecified"),
    "output": ("text",),
}
# No provider charges for these beyond their tokens.
_FREE_UNITS = ("web_fetch",)


class Sheet:
    """A bill being added up."""

    amount = ZERO
    """Of the lines that have one."""
    savings = ZERO
    under = ZERO
    """How much less than `amount` the bill may be."""
    over: Decimal | None = ZERO
    """How much more. None where nothing bounds it."""
    findings: tuple[Finding, ...] = ()
    model: str | None = None
    """The model whose lines are being added."""

    def __init__(self) -> None:
        self.lines: list[Line] = []

    def find(self, code: str, severity: Severity, message: str) -> None:
        if not any((finding.code, finding.message) == (code, message) for finding in self.findings[-20:]):
            self.findings += (Finding(code=code, severity=severity, message=message),)

    def line(self, meter: str, quantity: int | Decimal, priced: Priced | None, basis: str | None = None) -> None:
        amount = None
        if priced is None:
            self.over = None
        else:
            amount = tidy(_multiply(priced.each, quantity))
            self.amount = _add(self.amount, amount)
        fields = {
            "meter": meter,
            "model": self.model,
            "quantity": quantity,
            "rate": priced and priced.rate,
            "basis": (basis or priced.basis) if priced else "no-rate",
            "amount": amount,
        }
        self.lines.append(assemble(Line, fields))

    def fees(self, units: dict[str, int | Decimal], terms: Terms | None) -> None:
        for name, count in units.items():
            fee = terms.fees.get(name) if terms else None
            if not count or (fee is None and name in _FREE_UNITS):
                continue
            self.line(f"units.{name}", 1 if terms and name in terms.card.once_per_request else count, fee)
            if terms and fee is None:
                self.find("no-rate", "review", f"{count} of {name} have no rate: pass a card with it in units")

    def tokens(self, counts: Counts, terms: Terms | None) -> None:
        """With no terms, the lines say what was used, and have no amounts."""
        total = counts.total_input_tokens
        schedule = terms.schedule(total if total is not None else 0) if terms else {}
        self._terms, self._schedule = terms, schedule
        if total is not None:
            self._input(counts, total, schedule)
        output = counts.total_output_tokens
        if output:
            thought = counts.reasoning_tokens
            if thought and thought <= output and terms and "reasoning" in terms.declared:
                self._charge("reasoning", thought)
                output -= thought
            if shares := counts.modalities.get("output"):
                for modality, share in self._apart("output", shares).items():
                    output -= self._charge(f"output.{modality}", self._fit(share, output, modality))
            self._charge("output", output)

    def _input(self, counts: Counts, total: int, schedule: Schedule) -> None:
        read, write, tool = counts.cache_read_tokens, counts.cache_write_tokens, counts.tool_input_tokens
        surcharge = self._terms is not None and self._terms.card.cache_write_billing == "surcharge"
        if (read or write) and counts.fresh_input_tokens is None:
            self.find(
                "cache-not-applied", "review", f"the cache counts do not fit, so all {total} tokens bill as fresh"
            )
            read = write = 0
        fresh = total - read if read else total
        if write and not surcharge:
            if write > fresh - (tool if tool else 0):
                self._overlap(write - fresh + (tool if tool else 0))
            fresh = max(fresh - write, tool if tool else 0)

        at = len(self.lines)
        if tool and self._terms and "tool_input" in self._terms.declared:
            fresh -= self._charge("tool_input", tool)
        cached = read
        if counts.modalities:
            fresh, cached = self._input_modalities(counts, fresh, read)
        if fresh:
            self._charge("input", fresh, "cache-not-reported" if read is None else None)
            self.lines.insert(at, self.lines.pop())
        if read and cached:
            self._read("", cached, read)
        if write:
            self._writes(counts, write, surcharge)

    def _input_modalities(self, counts: Counts, fresh: int, read: int | None) -> tuple[int, int | None]:
        """Bill the modalities that have rates of their own, and return what is left of the fresh and the read."""
        modalities, cached = counts.modalities, read
        in_cache = modalities.get("cached_input", {}) if read else {}
        included = counts.cache_convention == "included"
        sent = self._apart("input", modalities.get("input", {}))
        from_tools = self._apart("input", modalities.get("tool_input", {}))
        for modality in {**sent, **from_tools, **self._apart("input", in_cache)}:
            share, hit = sent.get(modality, 0), in_cache.get(modality)
            if hit is None:
                hit = (
                    self._unstated_hit(modality, share, fresh, read - sum(in_cache.values()))
                    if read and included
                    else 0
                )
            if hit and read and cached:
                hit = self._fit(hit, cached, modality)
                self._read(f".{modality}", hit, read)
                cached -= hit
            share = max(share - hit, 0) if included else share
            fresh -= self._charge(f"input.{modality}", self._fit(share + from_tools.get(modality, 0), fresh, modality))
        return fresh, cached

    def _unstated_hit(self, modality: str, share: int, fresh: int, unexplained: int) -> int:
        """The least of a modality that must have come from the cache, where the provider does not say."""
        most = max(min(share, unexplained), 0)
        least = min(max(share - fresh, 0), most)
        rates = [self._schedule.get(meter) for meter in (f"input.{modality}", "input")]
        reads = [self._read_rate(suffix)[0] for suffix in (f".{modality}", "")]
        known = [priced.each for priced in (*rates, *reads) if priced]
        if most > least:
            swing = _add(_subtract(known[2], known[0]), _subtract(known[1], known[3])) if len(known) == 4 else None
            if swing != 0:
                self.find("cached-modality-unknown", "review", f"{least} to {most} cached tokens may be {modality}")
                self._widen(None if swing is None else _multiply(swing, most - least))
        return least

    def _read_rate(self, suffix: str) -> tuple[Priced | None, str | None]:
        declared = self._terms.declared if self._terms else frozenset()
        if "cache_read" in declared or f"cache_read{suffix}" in declared or f"cache_read{suffix}" in self._schedule:
            return self._schedule.get(f"cache_read{suffix}"), None
        return self._schedule.get(f"input{suffix}"), "absent-billed-at-uncached-input"

    def _read(self, suffix: str, quantity: int, all_read: int) -> None:
        uncached = self._schedule.get(f"input{suffix}")
        priced, basis = self._read_rate(suffix)
        minimum = self._terms.card.min_cacheable_tokens if self._terms else None
        if minimum and all_read < minimum:
            self.find("below-minimum-prefix", "review", f"{all_read} cached tokens are below the minimum of {minimum}")
            if priced and uncached:
                self._widen(_multiply(_subtract(priced.each, uncached.each), quantity))
            priced, basis = uncached, "below-minimum-billed-at-uncached-input"
        elif basis and priced:
            self.find("no-read-rate", "note", "there is no rate for cache reads, so they bill at the input rate")
        self._put(f"cache_read{suffix}", quantity, priced, basis)
        if priced and uncached:
            self.savings = _add(self.savings, _multiply(_subtract(uncached.each, priced.each), quantity))

    def _writes(self, counts: Counts, write: int, surcharge: bool) -> None:
        lifetimes = {ttl: count for ttl, count in counts.cache_write_by_ttl.items() if count}
        rest = write - sum(lifetimes.values())
        if rest < 0 or not lifetimes:
            possible, rest, lifetimes = list(lifetimes), write, {}
        else:
            possible = list(lifetimes)
        for ttl, count in lifetimes.items():
            self._write(f"cache_write.{ttl}", count, self._write_rate(ttl), surcharge)
        if not rest:
            return
        choices = [self._write_rate(ttl) for ttl in possible] or [self._schedule.get("cache_write")]
        known = sorted(priced for priced in choices if priced)
        self._write("cache_write", rest, known[0] if len(known) == len(choices) else None, surcharge)
        if known and known[0].rate != known[-1].rate:
            self.find("write-lifetime-unknown", "review", f"{rest} written tokens may have any of the lifetimes in use")
            self._widen(_multiply(_subtract(known[-1].each, known[0].each), rest))

    def _write_rate(self, ttl: str) -> Priced | None:
        meter, terms = f"cache_write.{ttl}", self._terms
        if terms is None or meter in self._schedule or meter in terms.declared:
            return self._schedule.get(meter)
        covered = terms.card.cache_write_ttls
        return self._schedule.get("cache_write") if not covered or ttl in covered else None

    def _write(self, meter: str, quantity: int, priced: Priced | None, surcharge: bool) -> None:
        self._put(meter, quantity, priced, None)
        if priced and (uncached := self._schedule.get("input")):
            premium = priced.each if surcharge else _subtract(priced.each, uncached.each)
            self.savings = _subtract(self.savings, _multiply(premium, quantity))

    def _overlap(self, excess: int) -> None:
        message = f"reads and writes exceed the input by {excess}, and a token cannot bill at both rates"
        self.find("overlap-billed-twice", "review", message)
        dearest = max((priced.each for meter, priced in self._schedule.items() if "cache" in meter), default=ZERO)
        self._widen(_multiply(dearest, -excess))

    def _apart(self, side: str, shares: dict[str, int]) -> dict[str, int]:
        """The modalities that are used and do not bill as text."""
        declared = self._terms.declared if self._terms else frozenset()
        return {
            modality: share
            for modality, share in shares.items()
            if share
            and (
                modality not in _LIKE_TEXT[side]
                or f"{side}.{modality}" in declared
                or f"{side}.{modality}" in self._schedule
                or (side == "input" and f"cache_read.{modality}" in declared)
            )
        }

    def _fit(self, share: int, available: int, modality: str) -> int:
        if share > available:
            self.find("modality-does-not-fit", "review", f"{share} {modality} tokens do not fit in {available}")
            self.over = None
        return min(share, available)

    def _charge(self, meter: str, quantity: int, basis: str | None = None) -> int:
        if quantity:
            self._put(meter, quantity, self._schedule.get(meter), basis)
        return quantity

    def _put(self, meter: str, quantity: int, priced: Priced | None, basis: str | None) -> None:
        self.line(meter, quantity, priced, basis)
        if priced is None and self._terms and not self._terms.fault:
            self.find("no-rate", "review", f"{quantity} tokens of {meter} have no rate here: pass a card with one")

    def _widen(self, change: Decimal | None) -> None:
        if change is not None and change < 0:
            self.under = _subtract(self.under, change)
        else:
            self.over = None if change is None or self.over is None else _add(self.over, change)
