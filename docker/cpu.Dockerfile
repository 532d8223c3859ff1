# From the repository's root: docker build -f docker/cpu.Dockerfile -t tulle .
FROM debian:12-slim

WORKDIR /opt/tulle

COPY . .

RUN scripts/setup \
	&& rm -rf /var/lib/apt/lists/* /root/.cache

ENV PATH=/opt/tulle/.venv/bin:$PATH

CMD ["tulle", "doctor"]
