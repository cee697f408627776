# torch's Linux wheels bundle their own CUDA libraries, so the host needs only NVIDIA's driver and
# container toolkit. Build from the project's root: docker build -f docker/Dockerfile -t distrl .
FROM python:3.14-slim-bookworm

ARG UID=1000
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility PYTHONUNBUFFERED=1

WORKDIR /opt/distrl
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt torch
COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY distrl_torch distrl_torch
RUN pip install --no-cache-dir --constraint constraints.txt ".[export,video]" \
    && useradd --create-home --no-log-init --uid "$UID" distrl \
    && install --directory --owner distrl /home/distrl/runs

USER distrl
WORKDIR /home/distrl
ENTRYPOINT ["distrl"]
CMD ["--help"]
