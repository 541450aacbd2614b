FROM python:3.12-slim AS build
# For a far smaller image without CUDA: --build-arg PIP_EXTRA_INDEX_URL=<the CPU index that PyTorch documents>
ARG PIP_EXTRA_INDEX_URL
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/latentia && /opt/latentia/bin/pip install --constraint requirements.lock '.[molecules]'

FROM python:3.12-slim
RUN useradd --create-home --uid 10001 latentia && install -d -o latentia -m 700 /data /cache
COPY --from=build /opt/latentia /opt/latentia
USER 10001
WORKDIR /home/latentia
ENV PATH=/opt/latentia/bin:$PATH LATENTIA_DATA=/data NUMBA_CACHE_DIR=/cache
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=3m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health/ready')"]
ENTRYPOINT ["latentia"]
CMD ["serve", "--host", "0.0.0.0"]
