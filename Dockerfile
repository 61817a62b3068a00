# UNTESTED: this file has never been built. The archive that it unpacks is tested by ./dev test-package.
#
#   docker build --tag troupe .
#   docker run --gpus all --shm-size 1g --user "$(id -u)" --volume "$PWD:/work" troupe train job.toml --out runs/first
#
# For CPUs only:   --build-arg BUILD_IMAGE=ubuntu:24.04 --build-arg RUN_IMAGE=ubuntu:24.04
ARG BUILD_IMAGE=nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04
ARG RUN_IMAGE=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl xz-utils
# A build sees no GPU, so it is told of Ampere, Hopper and Blackwell.
ARG CUDAARCHS="80;90;100"
COPY . /src
RUN /src/dev package && mkdir /opt/troupe && tar --extract --file /src/dist/troupe-*.tar.xz --directory /opt/troupe --strip-components 1

FROM ${RUN_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/troupe /opt/troupe
ENV PATH=/opt/troupe/bin:$PATH XDG_CACHE_HOME=/tmp/cache
RUN install --directory --owner 10001 --group 10001 /work
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["troupe"]
