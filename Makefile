PYTHON ?= python3
BIN := .venv/bin

# Use the computer's own ROS if it is sourced, and the rclpy wheels if not.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
DEMO_PACKAGES := -e '.[saliency]' 'numpy<2'
TEST_PACKAGES := -e '.[test]' 'numpy<2'
else
DEMO_PACKAGES := -e '.[ros,saliency]'
TEST_PACKAGES := -e '.[ros-test,test]'
endif

.PHONY: demo test lint

demo: .venv/demo-ready
	$(BIN)/afpose demo

# The tests start many processes, and each would compile the libraries again without bytecode.
test: lint
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	touch .venv/COLCON_IGNORE

.venv/demo-ready: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(DEMO_PACKAGES)
	touch $@

.venv/test-ready: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile $(TEST_PACKAGES)
	touch $@ .venv/demo-ready
