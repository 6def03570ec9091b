FROM python:3.14-slim

# PyTorch's CPU build by default. The GPU worker passes an empty value, which takes PyPI's CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch

COPY . /source
RUN pip install --no-cache-dir /source \
    && rm -rf /source \
    && useradd --uid 10001 --home-dir /var/lib/monitor monitor \
    && install --directory --owner monitor --group monitor --mode 700 /var/lib/monitor /var/cache/monitor

USER monitor
WORKDIR /var/lib/monitor
ENV MONITOR_HOME=/var/lib/monitor
ENTRYPOINT ["monitor"]
CMD ["run"]
