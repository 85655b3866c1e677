# The main job on a sample, and the data that the pipelines in configs/ run on.
.PHONY: demo samples

samples: $(BUILD)/samples/.made

$(BUILD)/samples/.made: configs/make_samples.py | $(AFTER_SETUP)
	$(PYTHON) $< $(@D)
	@touch $@

demo: all samples
	$(BUILD)/jitsvc run $(BUILD)/samples/scans/ -p configs/my-plugins \
		-s dim:factor=0.5 -s grey -s rainbow -o '$(BUILD)/results/demo/{stem}.png'
	@echo "The results are in $(BUILD)/results/demo/, made from the images in $(BUILD)/samples/scans/."
	@echo "The last step is configs/my-plugins/rainbow.cu: edit it and run 'make demo' again."
