# Each target installs what it needs into .venv, and leaves the system alone.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SAMPLE := demo/ct.nii.gz

.PHONY: demo test lint benchmark pictures

demo: $(VENV)/.base $(SAMPLE)
	$(BIN)/phnet segment $(SAMPLE) -o demo/organs.seg.nrrd --preview demo/preview.png --overwrite
	@echo "Open demo/preview.png, or load the two other files of demo/ in Slicer."

test: $(VENV)/.dev $(SAMPLE)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.dev $(VENV)/.benchmark $(SAMPLE)
	$(BIN)/python benchmarks/side_by_side.py $(SAMPLE)
	$(BIN)/python benchmarks/cohort.py $(SAMPLE)
	$(BIN)/python benchmarks/features.py $(SAMPLE)

pictures: $(VENV)/.dev $(SAMPLE)
	$(BIN)/phnet segment $(SAMPLE) -o demo/organs.seg.nrrd --preview docs/images/preview.png --overwrite
	$(BIN)/python Testing/take_pictures.py $(SAMPLE) docs/images

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.dev $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@

$(SAMPLE): | $(VENV)/.base
	$(BIN)/python scripts/get_sample.py $@
