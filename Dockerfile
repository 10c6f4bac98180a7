# Targets: `stepwell` (the scheduler, and inference on the CPU), `worker` (adds Python) and `cuda` (inference on a GPU).
ARG NODE_IMAGE=node:20.20.2-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json ./
# ONNX Runtime's install script would download CUDA, and no other package needs its own.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# Packing compiles the source, and takes the files that package.json lists.
RUN mkdir /out && npm pack --pack-destination /out && tar -xzf /out/*.tgz -C /out \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && rm -r node_modules/onnxruntime-node/bin/napi-v6/darwin node_modules/onnxruntime-node/bin/napi-v6/win32 \
  && mv node_modules /out/package/ && chmod -R a+rX /out/package

FROM ${NODE_IMAGE} AS base
# A new volume takes the owner of the folder that it is mounted on, so these must exist in every image.
RUN install -d -o node -g node /data /secrets /home/node/.stepwell /home/node/.stepwell/models
ENV ORT_DISABLE_TELEMETRY=1
ENTRYPOINT ["stepwell"]

FROM base AS stepwell
COPY --from=build /out/package /opt/stepwell
RUN ln -s /opt/stepwell/dist/cli/main.js /usr/local/bin/stepwell
USER node
WORKDIR /home/node

# The folder of environments. Compose replaces this stage with the folder that it mounts.
FROM scratch AS envs
COPY envs/ /

FROM base AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -r /var/lib/apt/lists/*

FROM python AS packages
RUN apt-get update && apt-get install -y --no-install-recommends build-essential git python3-dev swig
RUN python3 -m venv /opt/python && /opt/python/bin/pip install --no-cache-dir gymnasium==1.4.0 numpy==2.4.6
WORKDIR /requirements
# A pattern may match nothing, so the file is optional.
COPY --from=envs /requirements*.txt ./
RUN if [ -f requirements.txt ]; then /opt/python/bin/pip install --no-cache-dir -r requirements.txt; fi

FROM python AS worker
COPY --from=packages /opt/python /opt/python
COPY --from=stepwell /opt/stepwell /opt/stepwell
RUN ln -s /opt/stepwell/dist/cli/main.js /usr/local/bin/stepwell
ENV STEPWELL_PYTHON=/opt/python/bin/python
USER node
WORKDIR /home/node

FROM python AS cuda-libraries
RUN python3 -m venv /opt/pip && /opt/pip/bin/pip install --no-cache-dir --target /opt/cuda \
  'nvidia-cuda-runtime~=13.0' 'nvidia-cuda-nvrtc~=13.0' 'nvidia-cufft~=12.0' 'nvidia-curand~=10.0' \
  'nvidia-cudnn-cu13~=9.0'

FROM stepwell AS cuda
USER root
COPY --from=cuda-libraries /opt/cuda /opt/cuda
RUN stepwell fetch-cuda
# Fails, naming them, if the provider lacks libraries. libcuda is the driver's, and is mounted when a container starts.
RUN ls -d /opt/cuda/nvidia/*/lib > /etc/ld.so.conf.d/cuda.conf && ldconfig \
  && ldd /opt/stepwell/node_modules/onnxruntime-node/bin/napi-v6/linux/x64/libonnxruntime_providers_cuda.so > /tmp/ldd \
  && ! grep -v -e libcuda.so -e libonnxruntime_providers_shared.so /tmp/ldd | grep 'not found'
USER node

# The last stage is what `docker build` makes when it is given no target.
FROM stepwell
