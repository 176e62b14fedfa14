"""schemathesis over every operation of the OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gives_a_500_or_an_answer_that_breaks_the_schema(serve, database_url, long_form, tmp_path):
    if database_url.startswith("sqlite") and not long_form:
        pytest.skip("Postgres refuses more, so the short form asks it alone; run with --long")
    server = serve(database_url=database_url, access_log=False)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--checks", CHECKS, "--seed", "1", "--suppress-health-check", "all"]
    command += ["--request-timeout", "60", "--phases", "examples,fuzzing"]
    command += ["--max-examples", "50" if long_form else "2"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(run.stdout[-1500:])
    assert run.returncode == 0, run.stdout[-8000:] + server.log[-4000:]
