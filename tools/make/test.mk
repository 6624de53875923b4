# TESTS picks suites (unit, cli, python, conformance, stores) or single files: make test TESTS="unit tests/cli/mount.bats"
TESTS ?= unit cli python conformance
RUN_TESTS = $(VENV_BIN)/python -B tests/run.py --build $(BUILD) --jobs $(JOBS) $(if $(SANITIZE),--sanitize $(SANITIZE))

# The S3 server of tests/stores. With SEAWEED=PROGRAM that one is used, and nothing is installed.
# The release is pinned, since 4.18 holds up writes for its first 15 seconds.
OWN_SEAWEED := $(abspath build/seaweedfs/bin/weed)
export SEAWEED ?= $(OWN_SEAWEED)
$(OWN_SEAWEED):
	echo 'Installing with micromamba into build/seaweedfs: seaweedfs'
	micromamba create --quiet --yes --prefix build/seaweedfs -c conda-forge seaweedfs=4.09

.PHONY: test test-stores test-late test-trainers test-frameworks test-programs demo bench bench-rows bench-vision bench-accuracy bench-stores soak
# Whatever else a test runs is added to this target by the file that builds it.
test-programs: all

test: $(call python_needs,test) $(if $(filter stores tests/stores/%,$(TESTS)),$(SEAWEED)) ## set up, build and run the tests
	$(PACKAGES_SH) install build run python test
	$(MAKE) $(PARALLEL) test-programs $(if $(filter unit tests/unit/%,$(TESTS)),$(UNIT_TESTS))
	$(RUN_TESTS) $(TESTS)

test-stores: ## test against a real S3 server, SeaweedFS, which is installed with micromamba
	$(PACKAGES_SH) install rclone
	$(MAKE) test TESTS=stores

test-late: $(call python_needs,test) ## run the tests while threads are held up at random
	$(PACKAGES_SH) install build run python test
	$(MAKE) $(PARALLEL) test-programs $(UNIT_TESTS)
	LATE_THREADS=random LD_PRELOAD=$(abspath $(BUILD)/tests/support/late_threads.so) $(RUN_TESTS) $(TESTS)

TRAINER_NEEDS = $(call python_needs,test) $(call python_needs,trainers)
test-trainers: $(TRAINER_NEEDS) $(SEAWEED) ## test under Lightning, Accelerate, Hugging Face, Keras and JAX (several GB)
	$(PACKAGES_SH) install build run python test nodes
	$(MAKE) $(PARALLEL) test-programs
	$(RUN_TESTS) trainers

test-frameworks: $(TRAINER_NEEDS) $(call python_needs,frameworks) ## run the examples, and compare with TensorFlow and torchvision
	$(PACKAGES_SH) install build run python test fashion photos
	$(MAKE) $(PARALLEL) test-programs
	$(RUN_TESTS) --jobs 1 frameworks

demo: ## set up, build, mount a small data set and read its batches
	$(PACKAGES_SH) install build run
	$(MAKE) $(PARALLEL) $(CLI)
	tools/demo/demo.sh $(CLI)

BENCH_DATA ?= build/bench-data
bench: $(call python_needs,bench) ## compare with tuned tf.data and Pillow (30 minutes, 3 GB); see tests/bench/compare.py
	$(PACKAGES_SH) install build run python fashion photos
	$(MAKE) $(PARALLEL) test-programs
	$(VENV_BIN)/python -B tests/bench/make_data.py $(BENCH_DATA) $(WORKLOADS)
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python \
		$(VENV_BIN)/python -B tests/bench/compare.py $(BENCH_DATA) $(BENCH_FLAGS) $(WORKLOADS)

bench-rows: $(call python_needs,bench) ## time mixtures, packing, episodes, clips and volumes (20 minutes, 4 GB); see tests/bench/rows.py
	$(PACKAGES_SH) install build run python photos
	$(MAKE) $(PARALLEL) all
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python:tests $(VENV_BIN)/python -B tests/bench/rows.py $(BENCH_DATA)/rows $(CASES)

bench-vision: $(call python_needs,bench) ## time DeiT, DINO and detection against a DataLoader (5 minutes, 2 GB); see tests/bench/vision.py
	$(PACKAGES_SH) install build run python photos
	$(MAKE) $(PARALLEL) all
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python:tests $(VENV_BIN)/python -B tests/bench/vision.py $(BENCH_DATA)/vision $(CASES)

bench-accuracy: $(call python_needs,bench) ## train on Fashion-MNIST with our augmentation and with timm's (5 minutes); see tests/bench/accuracy.py
	$(PACKAGES_SH) install build run python fashion
	$(MAKE) $(PARALLEL) all
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python:tests $(VENV_BIN)/python -B tests/bench/accuracy.py

bench-stores: $(call python_needs,bench) $(SEAWEED) ## time reading from a bucket, directly and over rclone (10 minutes, 11 GB); see tests/bench/stores.py
	$(PACKAGES_SH) install build run python test rclone
	$(MAKE) $(PARALLEL) all
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python:tests $(VENV_BIN)/python -B tests/bench/stores.py $(BENCH_FLAGS) $(CASES)

SOAK_SECONDS ?= 600
soak: $(call python_needs,test) ## read a mount for SOAK_SECONDS (600) while readers and the daemon are killed
	$(PACKAGES_SH) install build run python
	$(MAKE) $(PARALLEL) all
	FEEDFS=$(abspath $(CLI)) PYTHONPATH=$(BUILD)/python $(VENV_BIN)/python -B tests/bench/soak.py --seconds $(SOAK_SECONDS) $(SOAK_FLAGS)
