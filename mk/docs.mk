# The generated parts of the manual. Both are kept in git, and a test checks that the page is current.
.PHONY: docs gallery

docs: all
	$(PYTHON) docs/make_services.py $(BUILD)/jitsvc docs/services.md

gallery: all samples
	$(PYTHON) docs/make_gallery.py $(BUILD)/jitsvc $(BUILD)/samples docs/images
