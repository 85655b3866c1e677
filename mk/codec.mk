# The encoder's and decoder's kernels under compute-sanitizer. It needs a GPU and the CUDA toolkit.
.PHONY: test-gpu-sanitizer

COMPUTE_SANITIZER ?= compute-sanitizer
SANITIZER_TOOLS ?= memcheck racecheck synccheck
# The tools slow kernels a hundredfold, so they get the tests of small pictures only.
SANITIZER_TESTS := 'small_*(cuda)'

test-gpu-sanitizer: $(BUILD)/tests/test_encoder $(BUILD)/tests/test_decoder
	@set -e; for tool in $(SANITIZER_TOOLS); do for suite in $^; do \
		echo "$(COMPUTE_SANITIZER) --tool $$tool $$suite"; \
		$(TEST_ENV) JITSVC_REQUIRE_GPU=1 \
			$(COMPUTE_SANITIZER) --tool $$tool --error-exitcode 1 $$suite $(SANITIZER_TESTS); \
	done; done
