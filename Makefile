BIN := .venv/bin

# The first of some Pythons that is new enough, and runs a statement without an error.
first_suitable = $(shell for python in $(1); do \
	$$python -c 'import sys; assert sys.version_info >= (3, 12); $(2)' 2>/dev/null \
	&& echo $$python && break; done)

# Use the computer's own ROS if it is sourced, and the rclpy wheels if not.
ifdef ROS_DISTRO
PYTHON ?= $(call first_suitable,python3 /usr/bin/python3,import rclpy)
NO_PYTHON := Found no Python 3.12 or later that imports the sourced ROS's rclpy
VENV_OPTIONS := --system-site-packages
DEMO_PACKAGES := -e '.[saliency]' 'numpy<2'
TEST_PACKAGES := -e '.[test]' 'numpy<2'
else
# TensorFlow and the rclpy wheels have no build for a Python newer than .python-version's.
NEWEST := $(shell cat .python-version)
IS_NOT_NEWER := assert sys.version_info.minor <= $(subst 3.,,$(NEWEST))
PYTHON ?= $(call first_suitable,python$(NEWEST) python3 python3.13 python3.12,$(IS_NOT_NEWER))
NO_PYTHON := Found no Python from 3.12 to $(NEWEST), which TensorFlow and rclpy need
DEMO_PACKAGES := -e '.[ros,saliency]'
TEST_PACKAGES := -e '.[ros-test,test]'
endif

.PHONY: demo test lint

demo: .venv/demo-ready
	$(BIN)/afpose demo

# The tests start many processes, and each would compile the libraries again without bytecode.
# Each worker has one core, on which the other's idle BLAS threads would spin.
test: .venv/test-ready
	$(MAKE) --jobs=2 lint .venv/kernels-ready
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(or $(PYTHON),$(error $(NO_PYTHON). Install one, or name it with PYTHON=PATH)) -m venv $(VENV_OPTIONS) .venv
	touch .venv/COLCON_IGNORE

.venv/demo-ready: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(DEMO_PACKAGES)
	$(BIN)/python -m afpose_ros.precompile
	touch $@

.venv/kernels-ready: .venv/test-ready
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m afpose_ros.precompile
	touch $@

.venv/test-ready: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile $(TEST_PACKAGES)
	touch $@ .venv/demo-ready
