"""An ONNX runtime for MLServer, which ships none."""

import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput
from onnx_session import open_session


class OnnxRuntime(MLModel):
    async def load(self):
        self.run = open_session(self.settings.parameters.uri)
        return True

    async def predict(self, payload):
        tensor = payload.inputs[0]
        estimates = self.run(np.array(tensor.data.root, dtype=np.float64).reshape(tensor.shape))
        output = ResponseOutput(
            name="estimates", shape=list(estimates.shape), datatype="FP64", data=estimates.ravel().tolist()
        )
        return InferenceResponse(model_name=self.name, outputs=[output])
