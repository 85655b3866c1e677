# The kernel benchmark; BENCH_KERNELS=--help lists its options.
.PHONY: bench-kernels

BENCHES += bench-kernels

$(BUILD)/bench/libtime_steps.so: $(BUILD)/obj/tests/bench/time_steps.o $(RUNTIME)
	@mkdir -p $(@D)
	$(LINK) -shared $^ $(LIBS) -o $@

bench-programs: $(BUILD)/bench/libtime_steps.so

bench-kernels: $(BUILD)/bench/libtime_steps.so
	PYTHONPATH=tests/bench$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m kernel_bench --build $(BUILD) \
		$(BENCH_KERNELS)
