# Any base with Python 3.11 or newer and its venv module.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# pip's arguments for a CPU build of torch. For a wheel on disk: "--find-links /wheels torch==2.13.0".
ARG TORCH="--index-url https://download.pytorch.org/whl/cpu torch==2.13.0"
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/sparktune && /opt/sparktune/bin/pip install ${TORCH}
WORKDIR /src
# Dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && /opt/sparktune/bin/pip install --constraint constraints.txt --requirement requirements.txt
# Drivers for the stores that hold event logs: any of s3fs, gcsfs and adlfs.
ARG STORES="s3fs"
RUN [ -z "${STORES}" ] || /opt/sparktune/bin/pip install ${STORES}
COPY README.md LICENSE ./
COPY rl rl
COPY operator operator
RUN /opt/sparktune/bin/pip install --no-deps .

FROM ${BASE}
COPY --from=build /opt/sparktune /opt/sparktune
# torch and kopf ask for the user's name, which a bare numeric id does not have.
ENV PATH=/opt/sparktune/bin:${PATH} PYTHONUNBUFFERED=1 HOME=/tmp USER=sparktune
USER 65532:65532
ENTRYPOINT ["sparktune"]
CMD ["operator"]
