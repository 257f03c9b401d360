# Any base with Python 3.11 or newer and its venv module.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# pip's arguments for a CPU build of torch. For a wheel on disk: "--find-links /wheels torch==2.13.0".
ARG TORCH="--index-url https://download.pytorch.org/whl/cpu torch==2.13.0"
ENV PATH=/opt/sparktune/bin:${PATH} PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# This is for `strip`. On a base without apt, the image is only larger.
RUN if command -v apt-get; then apt-get update && apt-get install --yes --no-install-recommends binutils; fi
RUN python3 -m venv /opt/sparktune && pip install --no-compile ${TORCH}
WORKDIR /src
# Dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*p['dependencies'], *p['optional-dependencies']['learn'], sep='\n')" >requirements.txt \
    && pip install --no-compile --constraint constraints.txt --requirement requirements.txt
# Drivers for the stores that hold event logs: any of s3fs, gcsfs and adlfs.
ARG STORES="s3fs"
RUN [ -z "${STORES}" ] || pip install --no-compile ${STORES}
COPY README.md LICENSE ./
COPY rl rl
COPY operator operator
# Headers, tests, symbols, pip and the descriptions of AWS's other services are of no use at run time. Only the modules
# that the operator loads are compiled, which also shows that none of them is missing.
RUN pip install --no-deps . && pip uninstall --yes pip \
    && cd /opt/sparktune/lib/python3*/site-packages \
    && rm -rf torch/include torch/test torch/lib/*test*.so kubernetes/aio zstandard/_cffi* \
    && if command -v strip; then strip --strip-unneeded torch/lib/libtorch*.so zstandard/*.so cryptography/hazmat/bindings/*.so; fi \
    && { [ ! -d botocore ] || find botocore/data -mindepth 1 -maxdepth 1 -type d ! -regex '.*/\(s3\|sts\|sso.*\|signin\)' -exec rm -r {} +; } \
    && find torch/bin -type f ! -name torch_shm_manager -delete \
    && find numpy scipy sympy networkx -type d -name tests -prune -exec rm -r {} + \
    && python -c "import sparktune.cli.main, sparktune.controllers.manager, sparktune.search.safe_search, sparktune.search.deepcat, torch; torch.optim.Adam([torch.zeros(1)])"

FROM ${BASE}
COPY --from=build /opt/sparktune /opt/sparktune
# torch asks for the user's name, which a bare numeric id does not have.
ENV PATH=/opt/sparktune/bin:${PATH} PYTHONUNBUFFERED=1 HOME=/tmp USER=sparktune
USER 65532:65532
ENTRYPOINT ["sparktune"]
CMD ["operator"]
