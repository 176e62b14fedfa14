"""The limit for any FastAPI route: it does nothing."""

from fastapi import FastAPI, Response

app = FastAPI()


@app.api_route("/", methods=["GET", "POST"])
async def nothing():
    return Response(b"{}")
