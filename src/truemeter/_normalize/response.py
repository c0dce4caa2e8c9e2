"""`normalize`: one response in, one record out."""

from typing import Any, Unpack

from truemeter._base.jsontext import parse_json
from truemeter._normalize.build import event_record, joined, record_of
from truemeter._normalize.options import Given, Options, check_options
from truemeter._normalize.recognize import InPayload, Recognized, recognize
from truemeter._normalize.stored import is_stored_record, load_record, restated
from truemeter.errors import AdapterError, TruemeterError
from truemeter.record import UsageRecord


def normalize(response: object, *, provider: object = None, **options: Unpack[Options]) -> UsageRecord:
    """Read one call's usage.

    Args:
        response: A response or its usage, from a provider, its SDK or a layer such as LiteLLM: an object, a dict,
            or JSON text or bytes. A stored record is returned with the options applied.
        provider: Who charges for the call: a name, a base URL or an `Adapter`. It may be left out where a layer's
            payload names it.
        via: The layer that wrote plain JSON. A layer's live object is recognised without it.
        model: Used where the payload names none. Behind a layer it always wins, since a layer may give an alias.
        created_at, service_tier, region: Used where the payload does not say. The tier `batch` always wins.
        api: The format that the request's path shows, such as `responses`. It decides where the payload cannot:
            for a bare usage object that fits two formats, or for `{}` where the answer was audio or plain text.
        request: The request's JSON or form fields, for what is billed by them, such as speech. It is not stored.
        headers: The response's HTTP headers, in which some providers send usage or the tier.
        cache_convention, reasoning_convention: `included` or `additive`, for a proxy that deviates from its format.

    Returns:
        The record. Odd data from the provider gives findings in it, and does not raise.

    Raises:
        InvalidInput: An option is wrong, or the payload is none of this provider's, or is past a limit.
        AdapterError: A plug-in failed.
    """
    given = check_options(provider, options)
    try:
        if type(response) is not dict:
            if isinstance(response, UsageRecord):
                return restated(response, given)
            if isinstance(response, str | bytes | bytearray):
                response = parse_json(response)
        if type(response) is dict and is_stored_record(response):
            return restated(load_record(response), given)
        found = recognize(given, response)
        return record_of(found) if type(found) is Recognized else _record_of_all(given, response, found)
    except TruemeterError:
        raise
    except Exception as error:
        raise failed(given, error) from error


def failed(given: Given, error: Exception) -> AdapterError:
    writer = given.layer or given.adapter
    return AdapterError(f"the {writer.name if writer else 'layer'!r} adapter failed on this payload: {error!r}")


def _record_of_all(given: Given, response: Any, found: InPayload | list[InPayload]) -> UsageRecord:
    """A layer's payload can hold several calls, as an agent's run does."""
    calls = found if isinstance(found, list) else [found]
    records = [record_of(call) if isinstance(call, Recognized) else event_record(*call) for call in calls]
    if given.stated.model and len({record.other_model or record.model for record in records}) > 1:
        # The caller's one model cannot stand for calls that name different ones.
        given = given.without_model()
        return _record_of_all(given, response, recognize(given, response))
    return joined([("message", record) for record in records])
