from tests.support.gully import GULLY, PREDICT


def test_a_client_that_offers_http_2_is_answered_in_http_1(serve):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    http = serve().http
    assert [http.post(PREDICT, json=GULLY, headers=offer).status_code for _ in range(2)] == [200, 200]
