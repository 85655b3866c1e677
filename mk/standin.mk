# The stand-in for NVIDIA's driver (tests/standin/README.md).
.PHONY: standin test-standin

STANDIN := $(BUILD)/tests/standin

$(STANDIN)/libcuda.so.1: $(BUILD)/obj/tests/standin/driver.o $(RUNTIME)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,libcuda.so.1 $^ $(LIBS) -o $@

$(STANDIN)/%.so: $(BUILD)/obj/tests/standin/%.o $(RUNTIME) $(STANDIN)/libcuda.so.1
	$(LINK) -shared $^ $(LIBS) -o $@

standin: $(STANDIN)/libcuda.so.1 $(STANDIN)/linker.so $(STANDIN)/cufft.so
test-programs: standin

test-standin: test-programs
	$(TEST_ENV) $(PYTHON) tests/standin/standin.py $(PYTHON) -m pytest -q -n $(TEST_JOBS) -m gpu \
		$(PYTEST_FLAGS)
