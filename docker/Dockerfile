FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY app app
COPY models models
COPY migrations migrations
# The image serves. Models are trained elsewhere, so the libraries that train and draw stay out.
ARG LEFT_OUT="scikit-learn skl2onnx onnx ml-dtypes joblib narwhals threadpoolctl \
    matplotlib contourpy cycler fonttools kiwisolver pillow"
RUN UV_PROJECT_ENVIRONMENT=/opt/runout uv sync --locked --no-dev --no-editable --no-cache --compile-bytecode \
    --extra terrain $(printf -- '--no-install-package %s ' $LEFT_OUT)
# The libraries' own test suites, and ONNX Runtime's second copy of itself, for programs in C.
RUN find /opt/runout/lib \( -type d -name tests -o -name 'libonnxruntime.so.*' \) -prune -exec rm -r {} +

FROM python:3.12-slim
RUN useradd --uid 10001 --home-dir /data --create-home runout
COPY --from=build /opt/runout /opt/runout
ENV PATH=/opt/runout/bin:$PATH XDG_DATA_HOME=/data
# numba keeps compiled loops for one kind of processor, and an image runs on others than it was built on.
ENV NUMBA_CACHE_DIR=/var/cache/numba NUMBA_CPU_NAME=generic
# rasterio's wheel links to the system's XML parser, which the slim image lacks.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -r /var/lib/apt/lists \
    && install -d -o runout $NUMBA_CACHE_DIR
USER 10001
RUN python -m runout.terrain
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=8s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health/ready')"]
ENTRYPOINT ["runout"]
CMD ["serve", "--host", "0.0.0.0"]
