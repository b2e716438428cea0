# One image for the driver, the scheduler and the workers. From the top of the clone:
#   docker build -f deploy/Dockerfile -t mcengine:0.1.0 .
FROM python:3.13-slim
COPY pyproject.toml README.md /src/
COPY mcengine /src/mcengine
RUN pip install --no-cache-dir "/src[cloud]"
RUN useradd --uid 1000 --create-home mcengine && install -d -o mcengine /results
USER 1000
WORKDIR /home/mcengine
ENV NUMBA_CACHE_DIR=/tmp/numba
# Dask's HTTP pages need no key, and its sockets none unless it is told to insist.
ENV DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
ENV DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES=[]
ENV DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]
ENV DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/keys/cert.pem
ENV DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/keys/cert.pem
ENV DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/keys/key.pem
ENV DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/keys/cert.pem
ENV DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/keys/key.pem
ENV DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/keys/cert.pem
ENV DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/keys/key.pem
CMD ["mcengine", "--help"]
