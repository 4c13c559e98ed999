# Example: make prepare DATASET=pku RAW=~/downloads ARGS="--jobs 8"

DATASET ?= ntu
RAW     ?=
RUN     ?= runs/$(DATASET)
ARGS    ?=
RECIPE  ?= irb-short
PYTHON  ?= python3

BIN      := .venv/bin
POSECAST := $(BIN)/posecast
BASE     := .venv/base.installed
YOLO     := .venv/yolo.installed
DEV      := .venv/dev.installed
# The detector is AGPL, so it is installed only where crops will use it.
DETECTS  := $(if $(findstring projection,$(ARGS))$(findstring --no-images,$(ARGS)),,\
              $(filter pku clips,$(DATASET))$(findstring detector,$(ARGS)))
IMAGES   := $(if $(strip $(DETECTS)),$(YOLO),$(BASE))

# RAW and RUN reach the shell through its environment, so any character in them stays text.
export RAW RUN
SOURCE = $${RAW:+--raw "$$RAW"}

.DEFAULT_GOAL := help
.PHONY: help install demo check fetch prepare parse select filter joints crop features status explain preview \
        clean train evaluate sweep test lint bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  %-9s %s\n", $$1, $$2}' Makefile
	@echo 'Variables: DATASET=ntu|pku|h36m|clips RAW=path RUN=folder RECIPE=name ARGS="more flags"'

$(BASE): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(YOLO): $(BASE)
	$(BIN)/pip install --quiet --editable '.[yolo]'
	@touch $@

$(DEV): $(YOLO)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

install: $(BASE) ## Install into .venv
demo: $(BASE) ## Synthetic downloads to trained models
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
preview: $(BASE) ## Draw the clip named in ARGS, or the most doubtful
clean: $(BASE) ## Delete shards of earlier settings
status explain preview clean:
	$(POSECAST) $@ $(DATASET) $(ARGS)
train: $(BASE) ## Train RUN, or resume it
	$(POSECAST) train $(DATASET) --out "$$RUN" $(ARGS)
evaluate: $(BASE) ## Score RUN
	$(POSECAST) evaluate $(DATASET) --run "$$RUN" $(ARGS)
sweep: $(BASE) ## Rerun a paper's table: RECIPE=irb-short, irb-long or irb-width
	$(POSECAST) sweep $(RECIPE) $(ARGS)
test: $(DEV) ## Run the tests; those on real data need POSECAST_SAMPLES
	$(BIN)/pytest $(ARGS)
lint: $(DEV) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy finds the package under its installed name through a link.
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$$PWD" "$$link/posecast" && MYPYPATH="$$link" $(BIN)/mypy
	$(BIN)/lint-imports
bench: $(BASE) ## Time posecast beside plain baselines
	$(BIN)/python benchmarks/run.py $(ARGS)
