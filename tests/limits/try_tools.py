"""The inspector."""

import urllib.error
import urllib.request

import pytest
from games import serve

import replicast as rc
from replicast.testing import Network
from replicast.tools import Inspector
from replicast.tools.inspector import objects
from replicast.tools.inspector.request_queue import RequestQueue

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Sign(rc.Replica):
    text: str = ""


def test_requests(monkeypatch):
    requests = RequestQueue()
    for _ in range(64):
        requests.submit(iter(()))
    with pytest.raises(TimeoutError):
        requests.submit(iter(()))

    monkeypatch.setattr("replicast.tools.inspector.web.PATIENCE", 0.05)
    with serve(Network(), Sign)[0] as never_updated:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            DIRECT.open(f"{Inspector(never_updated).url}api/overview", timeout=10)
        with refusal.value as response:
            assert response.status == 503


@pytest.mark.parametrize(("length", "whole"), [(400, True), (401, False)])
def test_value(length, whole):
    sign = serve(Network(), Sign)[0].spawn(Sign(text="x" * length))
    (field,) = objects.detail(sign.__entity__, None, [])["fields"]
    assert ("x" * length in field["value"]) is whole
