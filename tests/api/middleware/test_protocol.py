import json
import re
import socket

import pytest

from tests.support.gully import GULLY, PREDICT
from tests.support.server import Server

BODY = json.dumps(GULLY).encode()
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connections")
    with Server((), {"database_url": f"sqlite:///{folder}/runout.db"}, folder / "server.log") as server:
        yield server.wait_until_ready()


def statuses(server, *packets):
    """Return the status of each reply on one connection, until the server closes it."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for packet in packets:
            connection.sendall(packet)
            # Once this is answered, the server has read the packet.
            server.http.get("/health/live")
        with connection.makefile("rb") as replies:
            return list(map(int, re.findall(rb"HTTP/1.1 (\d+) ", replies.read())))


@pytest.mark.parametrize("body", [SIZED, CHUNKED], ids=["sized", "chunked"])
@pytest.mark.parametrize(
    "offer", [b"Upgrade: h2c", b"upgrade: h2c", b"UPGRADE:H2C ", b"Upgrade: TLS/1.2, websocket"]
)
def test_a_request_that_offers_another_protocol_keeps_its_body(server, offer, body):
    start = b"POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n" % (PREDICT.encode(), offer)
    first = start + b"connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAA\r\n" + body
    both = first + start + b"Connection: upgrade, close\r\n" + body
    assert statuses(server, both) == [200, 200]
    assert statuses(server, *(both[at : at + 37] for at in range(0, len(both), 37))) == [200, 200]


def test_what_is_not_http_gets_a_400(server):
    assert statuses(server, b"\x16\x03\x01 hello\r\n\r\n") == [400]
