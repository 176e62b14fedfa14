"""The graph as a BentoML service. An async method skips BentoML's thread pool."""

import os

import bentoml
import numpy as np
from onnx_session import open_session


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Graph:
    def __init__(self):
        self.run = open_session(os.environ["GRAPH"])

    @bentoml.api
    async def predict(self, features: list[list[float]]) -> list[list[float]]:
        return self.run(np.array(features)).tolist()
