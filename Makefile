PYTHON ?= python3
ONNX2TF_PYTHON ?= python3.12
CASES = ../shared/acceptance
PUBLISHED_FOR_MICRO = mlperf_ad01_int8 mlperf_kws_ref_model mlperf_pretrainedresnet_quant \
	mlperf_str_ww_ref_model microwakeword_okay_nabu_v1 microwakeword_okay_nabu_v2 \
	micro_micro_speech_quantized micro_micro_speech_lstm
VULKAN_DRIVERS = .vulkan/share/vulkan/icd.d
LAVAPIPE = $(wildcard $(VULKAN_DRIVERS)/lvp_icd.*.json)
on_gpu = VK_ICD_FILENAMES="$(CURDIR)/$(LAVAPIPE)" LD_LIBRARY_PATH="$(CURDIR)/.vulkan/lib"
check = PATH="$(CURDIR)/$(1)/bin:$$PATH" python $(CASES)/check.py --fork

.PHONY: demo lint quick test vulkan acceptance bench

demo: .venv-demo/installed
	mkdir -p build
	.venv-demo/bin/litesmith convert examples/figures_model -o build/figures.tflite
	.venv-demo/bin/python examples/accuracy.py build/figures.tflite

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

quick: lint
	.venv/bin/pytest -q --quick

test: lint .venv-runtimes/installed .venv-mediapipe/installed
	.venv/bin/pytest -q -n auto

# A software driver for the GPU accelerator, on Linux. Without one, the GPU's tests skip.
vulkan: $(VULKAN_DRIVERS)

# micromamba would take a path without a slash for an environment's name.
$(VULKAN_DRIVERS):
	micromamba create -q -y -p "$(CURDIR)/.vulkan" -c conda-forge mesa-lavapipe libvulkan-loader

# Real models with their own framework's answers. They are kept outside this repository.
# The demo's environment has no TensorFlow, which the Keras cases need.
# Only with oneDNN does TensorFlow run the channels-first cases on a CPU.
acceptance: .venv/installed .venv-demo/installed .venv-runtimes/installed
	$(call check,.venv-demo) $(addprefix $(CASES)/cases/,tf_dataflow tf_control_flow onnx tflite)
	$(call check,.venv-demo) $(CASES)/cases/tf_beyond --need 0.93
	$(call check,.venv) $(CASES)/cases/faults_quantizing $(CASES)/cases/faults
	$(call check,.venv-demo) $(CASES)/cases/faults_old_runtime --target tflite-2.14 \
		--python $(CURDIR)/.venv-runtimes/bin/python
	$(call check,.venv-demo) $(CASES)/cases/faults_micro --target micro \
		--python $(CURDIR)/.venv-runtimes/bin/python
	PATH="$(CURDIR)/.venv-demo/bin:$$PATH" .venv-runtimes/bin/python $(CASES)/footprint.py \
		$(addprefix $(CASES)/cases/tflite/,$(PUBLISHED_FOR_MICRO))
	$(if $(LAVAPIPE),$(on_gpu) $(call check,.venv-demo) $(CASES)/cases/faults_gpu --target gpu)
	.venv/bin/python $(CASES)/released.py
	TF_ENABLE_ONEDNN_OPTS=1 .venv/bin/python scripts/check_transform.py $(CASES)/cases/tf_*

# Up to 50 minutes and 12 GB of disk. TABLES="tensorflow onnx2tf" chooses some.
bench: .venv/installed .venv-tensorflow/installed
	-$(MAKE) --keep-going .venv-onnx2tf/installed .venv-litert-torch/installed .llama
	TF_CPP_MIN_LOG_LEVEL=3 .venv/bin/python -m benchmarks $(if $(TABLES),--only $(TABLES))

# Beside the tests' other packages, TensorFlow would import JAX, SciPy and OpenCV, and seem slower.
.venv-tensorflow/installed: .venv/installed
	$(PYTHON) -m venv .venv-tensorflow
	.venv-tensorflow/bin/pip install --quiet $$(.venv/bin/pip freeze | grep -E '^(tensorflow|keras)==')
	touch $@

.venv-onnx2tf/installed:
	$(ONNX2TF_PYTHON) -m venv .venv-onnx2tf
	.venv-onnx2tf/bin/pip install --quiet onnx2tf==2.6.9
	touch $@

.venv-litert-torch/installed:
	$(PYTHON) -m venv .venv-litert-torch
	.venv-litert-torch/bin/pip install --quiet litert-torch==0.10.0
	touch $@

.llama:
	micromamba create -q -y -p "$(CURDIR)/.llama" -c conda-forge "llama.cpp=*=cpu*"

# The demo has its own environment, to show that converting needs no TensorFlow.
.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv-runtimes/installed: tests/support/other_runtimes.txt
	$(PYTHON) -m venv .venv-runtimes
	.venv-runtimes/bin/pip install --quiet --requirement $<
	touch $@

# MediaPipe needs an older flatbuffers, and an OpenCV whose files clash with those of ours.
.venv-mediapipe/installed: tests/support/mediapipe.txt
	$(PYTHON) -m venv .venv-mediapipe
	.venv-mediapipe/bin/pip install --quiet --no-compile --requirement $<
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	@# It asks for an absl-py older than the other tools have, and works with theirs.
	.venv/bin/pip install --quiet --no-deps tensorflow-model-optimization dm-tree
	touch $@
