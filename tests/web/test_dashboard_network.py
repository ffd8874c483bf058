"""What a browser on loopback cannot show: a proxy that ends TLS, and a public address."""

import ssl
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from dashboard_site import BEARER, TOKEN, nothing
from support.servers import program, unsanitized

from wheelcron import OptionError
from wheelcron.testing import FakeScheduler
from wheelcron.web.dashboards.server import serving


@pytest.fixture
def scheduler():
    with FakeScheduler() as scheduler:
        scheduler.add("@yearly", nothing, id="report", tenant="acme")
        yield scheduler


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    words = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=proxy"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path
    command = [program("openssl"), *words.split(), *files]
    subprocess.run(command, check=True, capture_output=True, env=unsanitized())
    return path


@pytest.fixture
def through_proxy(certificate, stack):
    """The proxy connects from an address that uvicorn does not trust, as another host's is."""

    def through_proxy(port, added):
        class Forward(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                behind = HTTPConnection("127.0.0.1", port, source_address=("127.0.0.2", 0))
                behind.request(self.command, self.path, body, {**self.headers, **added})
                with behind.getresponse() as response:
                    self.send_response_only(response.status)
                    for header in response.getheaders():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(response.read())
                behind.close()

            do_GET = do_POST = forward

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        proxy = stack.enter_context(HTTPServer(("127.0.0.1", 0), Forward))
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        stack.callback(proxy.shutdown)
        trusting = ssl.create_default_context(cafile=certificate)
        url = f"https://127.0.0.1:{proxy.server_port}"
        return stack.enter_context(httpx.Client(base_url=url, verify=trusting, trust_env=False))

    return through_proxy


@pytest.mark.parametrize("told_by", ["the proxy", "the browser"])
def test_behind_tls_the_cookie_is_secure(scheduler, serve, through_proxy, told_by):
    plain = serve(scheduler, headers={})
    added = {"X-Forwarded-Proto": "https"} if told_by == "the proxy" else {}
    http = through_proxy(plain.base_url.port, added)
    origin = {} if added else {"Origin": str(http.base_url)}
    response = http.post("sign-in", data={"token": TOKEN}, headers=origin)
    assert {"Secure", "HttpOnly", "Max-Age=43200"} <= {*response.headers["Set-Cookie"].split("; ")}
    assert "report" in http.get("entries").text
    plain.cookies = http.cookies
    assert plain.get("entries").status_code == 401  # since it is not sent
    assert "Secure" not in plain.post("sign-in", data={"token": TOKEN}).headers["Set-Cookie"]


def test_on_every_address_it_needs_a_token_even_from_localhost(scheduler):
    with (
        pytest.raises(OptionError, match="needs a token"),
        serving(scheduler, "0.0.0.0:0", None, False),
    ):
        pass
    with serving(scheduler, "0.0.0.0:0", TOKEN, False) as url:
        own = url.replace("0.0.0.0", "127.0.0.1")
        with httpx.Client(base_url=own, trust_env=False, verify=False) as http:
            for path in ("", "tenants", "tenant?name=acme", "running", "failures", "metrics"):
                assert http.get(path).status_code == 401
                assert http.get(path, headers=BEARER).status_code == 200
            assert http.get("healthz").json() == {"ok": True, "health": "good", "problems": []}
