"""What truemeter raises. Odd provider data never raises: it gives a record with findings."""


class TruemeterError(Exception):
    """The base of every error that truemeter raises. Its message names the cause and the fix."""


class InvalidInput(TruemeterError):
    """An argument, payload or file is not what the call takes."""


class UnknownProvider(InvalidInput):
    """No adapter has this name or serves this base URL."""


class UnrecognizedPayload(InvalidInput):
    """The payload is no response of the stated provider."""


class LimitExceeded(InvalidInput):
    """Input is past a limit in `truemeter.limits`."""


class UnsupportedVersion(InvalidInput):
    """Stored data was written in a newer format than this release reads."""


class AdapterError(TruemeterError):
    """An adapter is declared wrongly, cannot be loaded, or failed while reading."""
