# UNTESTED: this image has not been built. From the repository's root:
#   docker build -f deployments/Dockerfile -t shardwright .
# torch's wheel brings CUDA with it, so one image serves CPU and GPU machines.
FROM python:3.11-slim
ARG EXTRAS=speech,transformers
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[${EXTRAS}]" && rm -r /src \
    && useradd --create-home --uid 1000 shardwright
USER 1000
WORKDIR /home/shardwright
ENV DO_NOT_TRACK=1
CMD ["prefect", "worker", "start", "--pool", "shardwright", "--type", "process"]
