# From the repository's root: docker build -f deploy/Dockerfile -t skewless:0.1.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY skewless skewless
RUN python -m venv /opt/skewless \
    && /opt/skewless/bin/pip install --no-cache-dir --constraint requirements.lock ".[redis,onnx]"

FROM python:3.12-slim
COPY --from=build /opt/skewless /opt/skewless
RUN useradd --uid 10001 skewless && install -d -o skewless -g skewless /data
# Compiled kernels are kept on the volume, so that only the first start waits for them.
ENV PATH=/opt/skewless/bin:$PATH SKEWLESS_CACHE_DIR=/data/kernels
USER 10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["skewless"]
CMD ["serve", "/project", "--state", "/data/state", "--host", "0.0.0.0"]
