# Example: make prepare DATASET=pku RAW=~/downloads ARGS="--jobs 8"

DATASET ?= ntu
RAW     ?=
RUN     ?= runs/$(DATASET)
ARGS    ?=
RECIPE  ?= irb-short
FILE    ?=
SITE    ?=
FORMAT  ?= onnx
OUT     ?= gpu-results
PYTHON  ?= python$(file < .python-version)

# A GPU host's torch is installed in the host's own Python, whatever its version.
HOST_PYTHON ?= python3

BIN      := .venv/bin
POSECAST := $(BIN)/posecast
BASE     := .venv/base.installed
YOLO     := .venv/yolo.installed
DEV      := .venv/dev.installed
LOWEST   := .venv/lowest
PYTEST    = pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)
# The detector is AGPL, so it is installed only where crops will use it.
DETECTS  := $(if $(findstring projection,$(ARGS))$(findstring --no-images,$(ARGS)),,\
              $(filter pku clips,$(DATASET))$(findstring detector,$(ARGS)))
IMAGES   := $(if $(strip $(DETECTS)),$(YOLO),$(BASE))

# Paths reach the shell through its environment, so any character in them stays text.
export RAW RUN FILE SITE OUT
SOURCE  = $${RAW:+--raw "$$RAW"}
CLUSTER = $${SITE:+--site "$$SITE"}
# With SITE, a paper's sweep goes to Slurm.
PAPER   = $(POSECAST) $${SITE:+submit} sweep

.DEFAULT_GOAL := help
.PHONY: help install demo check fetch prepare parse select filter joints crop features status explain preview \
        clean train evaluate sweep paper-ntu paper-pku paper-irb submit submit-train submit-sweep \
        report predict export test test-lowest lint bench gpu gpu-wheels pretrained

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' Makefile
	@echo 'Variables: DATASET=ntu|pku|h36m|clips RAW=path RUN=folder RECIPE=name SITE=slurm.toml ARGS="more flags"'

$(BASE): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(YOLO): $(BASE)
	$(BIN)/pip install --quiet --editable '.[yolo]'
	@touch $@

# uv downloads and compiles in parallel, which halves the time of this 7 GB installation.
$(DEV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --editable '.[yolo,dev]'
	@touch $(BASE) $(YOLO) $@

install: $(BASE) ## Install into .venv
demo: $(BASE) ## Synthetic downloads to trained models to a report
	$(POSECAST) demo $(ARGS)
check: $(IMAGES) ## What is in RAW, and the disk and time to expect
	$(POSECAST) check $(DATASET) $(SOURCE) $(ARGS)
fetch: $(IMAGES) ## Fetch the weights, for offline nodes
	$(POSECAST) fetch $(DATASET) $(ARGS)
prepare: $(IMAGES) ## Run all stages that are not up to date
parse: $(BASE) ## Stage 1: read the skeleton files
select: $(BASE) ## Stage 2: choose the person
filter: $(BASE) ## Stage 3: mark noise
joints: $(BASE) ## Stage 4: keep the joints to forecast
crop: $(IMAGES) ## Stage 5: place the crops
features: $(BASE) ## Stage 6: encode the crops
prepare parse select filter joints crop features:
	$(POSECAST) $@ $(DATASET) $(SOURCE) $(ARGS)
status: $(BASE) ## Account for every clip and window
explain: $(BASE) ## Explain the clip named in ARGS
preview: $(BASE) ## Draw the clip named in ARGS, or the most anomalous clips
clean: $(BASE) ## Delete shards of earlier settings
status explain preview clean:
	$(POSECAST) $@ $(DATASET) $(ARGS)
train: $(BASE) ## Train RUN, or resume it
	$(POSECAST) train $(DATASET) --out "$$RUN" $(ARGS)
evaluate: $(BASE) ## Score RUN
	$(POSECAST) evaluate $(DATASET) --run "$$RUN" $(ARGS)
sweep: $(BASE) ## Train and score the grid of RECIPE
	$(POSECAST) sweep $(RECIPE) $(SOURCE) $(ARGS)
paper-ntu: $(BASE) ## The image-assisted attention paper's NTU table, from RAW; on Slurm with SITE
paper-pku: $(YOLO) ## Its PKU-MMD table
paper-ntu paper-pku:
	$(PAPER) $@ $(SOURCE) $(CLUSTER) $(ARGS)
paper-irb: $(BASE) ## The inception residual block paper's tables
	for table in short long width; do $(PAPER) irb-$$table $(SOURCE) $(CLUSTER) $(ARGS) || exit; done
submit: $(IMAGES) ## `prepare`, as Slurm jobs
	$(POSECAST) submit prepare $(DATASET) $(SOURCE) $(CLUSTER) $(ARGS)
submit-train: $(IMAGES) ## `train`, as Slurm jobs
	$(POSECAST) submit train $(DATASET) --out "$$RUN" $(SOURCE) $(CLUSTER) $(ARGS)
submit-sweep: $(IMAGES) ## `sweep`, as Slurm jobs
	$(POSECAST) submit sweep $(RECIPE) $(SOURCE) $(CLUSTER) $(ARGS)
report: $(BASE) ## A page about RUN, or about the runs in it
	$(POSECAST) report "$$RUN" $(ARGS)
predict: $(BASE) ## Forecast from FILE with RUN
	$(POSECAST) predict "$$RUN" "$$FILE" $(ARGS)
export: $(BASE) ## RUN as FORMAT=onnx, or DATASET as npz or pyskl
	$(POSECAST) export $(FORMAT) $(if $(filter onnx,$(FORMAT)),"$$RUN",$(DATASET)) $(ARGS)
test: $(DEV) ## Run the tests; those on real data need POSECAST_SAMPLES
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST)
test-lowest: ## Run the tests on the lowest version of each dependency, in .venv/lowest
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[yolo,dev]'
	OMP_NUM_THREADS=1 $(LOWEST)/bin/$(PYTEST)
lint: $(DEV) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy finds the package under its installed name through a link.
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$$PWD" "$$link/posecast" && MYPYPATH="$$link" $(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
bench: $(YOLO) ## Time posecast beside plain baselines
	$(BIN)/python benchmarks/run.py $(ARGS)
gpu: ## The CUDA tests and benchmarks in under 8 minutes, into OUT. It fetches nothing
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(HOST_PYTHON)) benchmarks/gpu.py "$$OUT" --wheels .wheels
gpu-wheels: ## Download the wheels that GPU hosts often lack, for `make gpu` to carry
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --dest .wheels $(ARGS) "av>=19.2,<19.3" "filelock>=4.7,<5" isal msgspec
pretrained: $(BASE) ## Train the shipped weights again, from the CMU takes in RAW
	$(BIN)/python -m posecast.train.pretraining "$$RAW" $(ARGS)
