"""botocore, and so boto3. Its requests are signed, so they are never changed. aiobotocore sends through aiohttp.

The hook is on a private method, since botocore's public events do not show a response before it is parsed.
"""

from typing import Any

from truemeter.life.request import Request, Target
from truemeter.wrappers.hooks import Hook, Library, Versions, watch_method
from truemeter.wrappers.http import sending
from truemeter.wrappers.http.urllib3 import WatchedBody, target_of
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.watchers import Watcher

VERSIONS = Versions("botocore", "1.34.116", "2")


class _Sending(sending.OfRequestObject):
    library, may_change = "botocore", False

    def where(self) -> tuple[str, Target]:
        return self.original.method, target_of(self.original.url)

    def request(self) -> Request:
        return Request.of(self.original.headers, self.original.body)

    def follow(self, response: Any, tap: Tap) -> bool:
        if not tap.head(response.status_code, response.headers):
            return False
        if not self.original.stream_output:
            tap.feed(response.content)
            return False
        response.raw = WatchedBody(response.raw, tap)
        return True


LIBRARIES = (Library([Hook("botocore.endpoint", "Endpoint._send", _Sending.around)], VERSIONS),)


def watch(client: Any, watcher: Watcher) -> None:
    watch_method(client._endpoint, "_send", _Sending.around, watcher)
