"""Postgres URLs as hosted services hand them out, and as people mistype them."""

# ruff: noqa: RUF001

import asyncio
import shutil
import socket
import subprocess
import traceback
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
from sqlalchemy import text

from runout.core.errors import RunoutError
from runout.store.store import Store
from runout.store.urls import read_postgres_url
from tests.support.postgres import ThrowawayPostgres
from tests.support.records import with_store
from tests.support.requirements import missing

ODD_PASSWORDS = [
    "hunter2？x",
    "[hunter2]",
    "x[hunter2",
    "hunter2＠x",
    "hunter2：／＃℀",
    "a hunter2+&=%zz:;",
    "北hunter2",
]
IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


def ask(url, query):
    async def scenario(store):
        async with store.connect() as connection:
            return await connection.scalar(text(query))

    return with_store(url, scenario)


@pytest.fixture
def closed_port():
    """A port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def secured(postgres):
    """A Postgres with a certificate of its own making, which asks the user `guest` for a password."""
    openssl = shutil.which("openssl") or missing("openssl")
    with ThrowawayPostgres() as server:
        data = server.folder / "data"
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt"
        )
        names = "-subj /CN=runout -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([openssl, *request.split(), *names.split()], cwd=data, user=data.owner(), check=True)
        (data / "pg_hba.conf").write_text("host all guest all scram-sha-256\nhost all runout all trust\n")
        server.execute("ALTER SYSTEM SET ssl = on", "CREATE ROLE guest LOGIN SUPERUSER")
        server.stop()
        server.start()
        yield server


@pytest.mark.parametrize(
    "password",
    [
        *ODD_PASSWORDS,
        "x@hunter2",
        "hunter2/x",
        "hunter2#x",
        "hunter2?x",
        "x&hunter2",
        "x&hunter2=y",
        "x\n\udcffhunter2",
    ],
)
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://guest:{password}@127.0.0.1:{port}/postgres",
        "postgresql://guest@127.0.0.1:{port}/postgres?password={password}",
        "postgresql://guest：{password}@127.0.0.1:{port}/postgres",
        "postgresql://guest:{password}＠127.0.0.1:{port}/postgres",
        "postgresql://runout@127.0.0.1:{port}/postgres&password={password}",
        "postgresql://runout@127.0.0.1:{port}/postgres?sslmode=prefer?password={password}",
        "mysql://guest:{password}@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password={password}",
    ],
)
def test_a_password_never_reaches_an_error_or_the_log(url, password, closed_port, caplog):
    with pytest.raises(RunoutError) as caught:
        asyncio.run(Store(url.format(password=password, port=closed_port)).migrate())
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize("password", [*ODD_PASSWORDS, quote("@/?#hunter2", safe="")])
def test_a_password_with_any_characters_opens_the_database(secured, password):
    url = secured.new_database().replace("runout@", f"guest:{password}@")
    secured.execute(f"ALTER ROLE guest PASSWORD '{password.replace('%40%2F%3F%23', '@/?#')}'")
    assert ask(url, "SELECT current_user") == "guest"
    with pytest.raises(RunoutError, match="authentication failed") as caught:
        ask(url.replace("hunter2", "hunter3"), "SELECT 1")
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "setting", "value"),
    [
        (
            "connect_timeout=10&channel_binding=prefer&gssencmode=disable&sslmode=disable",
            "application_name",
            "runout",
        ),
        (
            "application_name=dam%20office&client_encoding=LATIN1&pgbouncer=true",
            "application_name",
            "dam office",
        ),
        (
            "fallback_application_name=dams&target_session_attrs=read-write&sslsni=1",
            "application_name",
            "dams",
        ),
        ("options=-c%20work_mem%3D7MB&keepalives=0", "work_mem", "7MB"),
        ("work_mem=9MB&hostaddr=127.0.0.1", "work_mem", "9MB"),
    ],
)
def test_the_usual_options_of_libpq_are_taken(postgres, options, setting, value):
    assert ask(f"{postgres.new_database()}?{options}", f"SHOW {setting}") == value


def test_a_second_host_is_tried_and_an_option_overrides_the_address(postgres, closed_port):
    url = postgres.new_database()
    assert ask(url.replace("@", f"@127.0.0.1:{closed_port},"), "SELECT 1") == 1
    assert (
        ask(url.replace(f":{postgres.port}", f":{closed_port}") + f"?port={postgres.port}", "SELECT 1") == 1
    )


def test_keepalive_options_reach_the_socket(postgres):
    async def scenario(store):
        async with store.connect() as connection:
            line = (await connection.get_raw_connection()).driver_connection._transport.get_extra_info(
                "socket"
            )
            names = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT)
            tcp = [line.getsockopt(socket.IPPROTO_TCP, name) for name in names]
            return line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE), tcp

    options = (
        "keepalives=1&keepalives_idle=30&keepalives_interval=11&keepalives_count=4&tcp_user_timeout=9000"
    )
    assert with_store(f"{postgres.new_database()}?{options}", scenario) == (1, [30, 11, 4, 9000])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("sslmode=require", "rejected SSL"),
        ("ssl=true", "rejected SSL"),
        ("channel_binding=require", "rejected SSL"),
        ("channel_binding=require&sslmode=disable", "need TLS"),
        ("channel_binding=required", "channel_binding must be"),
        ("gssencmode=require", "gssencmode"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("requirepeer=postgres", "requirepeer"),
        ("connect_timeout=soon", "connect_timeout must be"),
        ("sslmod=require", "sslmod"),
    ],
)
def test_a_demand_that_cannot_be_met_stops_the_start(postgres, options, words):
    with pytest.raises(RunoutError, match=words):
        ask(f"postgresql://runout@127.0.0.1:{postgres.port}/postgres?{options}", "SELECT 1")


def test_channel_binding_is_met_by_verifying_the_certificate(secured, monkeypatch):
    plain, certificate = secured.new_database(), secured.folder / "data" / "server.crt"
    url = f"{plain}?sslmode=require&channel_binding=require"
    assert ask(f"{plain}?sslmode=require", IS_ENCRYPTED)
    with pytest.raises(RunoutError, match=r"channel_binding=require .* sslrootcert"):
        ask(url, IS_ENCRYPTED)
    assert ask(f"{url}&sslrootcert={certificate}", IS_ENCRYPTED)
    # As for a hosted service, whose certificate comes from an authority that the system trusts.
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert ask(url, IS_ENCRYPTED)
    assert ask(f"{plain}?sslrootcert=system", IS_ENCRYPTED)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        (
            "postgresql://[::1]:6432,[::2]/dams",
            {"host": "[::1],[::2]", "port": "6432,5432", "dbname": "dams"},
        ),
        ("postgres://%2Frun%2Fpostgresql/dams", {"host": "/run/postgresql", "dbname": "dams"}),
        ("postgresql://:5433/dams?host=/tmp", {"host": "/tmp", "port": "5433", "dbname": "dams"}),
        ("postgresql://", {}),
    ],
)
def test_each_form_of_address_is_read_as_libpq_reads_it(url, options):
    query = urlsplit(read_postgres_url(url).dsn).query
    assert dict(parse_qsl(query)) == options | {"application_name": "runout"}
