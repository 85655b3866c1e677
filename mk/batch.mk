# Batches: the benchmark of supervision, resume and watch, and a trial on a real Slurm.
.PHONY: bench-batch test-cluster

BENCHES += bench-batch

# BENCH_BATCH=--help lists the options.
bench-batch: all
	PYTHONPATH=tests/bench$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m batch_bench --build $(BUILD) \
		$(BENCH_BATCH)

# Only `make setup test-cluster` installs Slurm.
PACKAGES += $(if $(filter test-cluster,$(MAKECMDGOALS)),slurmctld slurmd slurm-client munge iproute2)

# The cluster gets a network and process ids of its own: it can reach nothing but its loopback, and
# no daemon outlives the trial. That takes root.
test-cluster: all
	$(TEST_ENV) unshare --net --uts --pid --fork --kill-child --mount-proc \
		$(PYTHON) tests/cluster/slurm_array.py
