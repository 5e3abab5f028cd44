# Build from the project's root: docker build -f space/Dockerfile .
FROM python:3.11-bookworm
# A Space runs as user 1000.
RUN useradd --create-home --uid 1000 user
USER user
WORKDIR /home/user
ENV PATH=/home/user/.local/bin:$PATH PIP_NO_CACHE_DIR=1
COPY --chown=user . project
RUN pip install --user ./project && test -f project/src/geosam3d/app/static/index.html && rm -r project
# Fetches the weights and compiles the kernels, which the first visitor would otherwise wait for.
RUN geosam3d demo --preset draft -o warm-up && geosam3d segment warm-up/scene --name mug --text mug && rm -r warm-up

EXPOSE 7860
CMD ["sh", "-c", "exec geosam3d app --host 0.0.0.0 --port 7860 --public https://$SPACE_HOST"]
