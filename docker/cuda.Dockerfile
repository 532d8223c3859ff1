# From the repository's root: docker build -f docker/cuda.Dockerfile -t tulle-cuda .
# The devel image has the headers for the build, and NVRTC and cuSPARSE. The host gives the driver.
# tally ignore=tally/gpu/prefer-runtime-final-stage
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04

WORKDIR /opt/tulle

COPY . .

RUN scripts/setup \
	&& rm -rf /var/lib/apt/lists/* /root/.cache

ENV PATH=/opt/tulle/.venv/bin:$PATH

CMD ["tulle", "doctor"]
