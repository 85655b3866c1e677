# Libraries that a build can do without. WITH lists those to use, by default all that are installed.
FORMAT_PACKAGES := libwebp-dev libheif-dev libopenjp2-7-dev libgif-dev libblosc-dev \
	libheif-plugin-aomenc?

has_header = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo $(2))
INSTALLED = $(call has_header,webp/mux.h,WEBP) $(call has_header,libheif/heif.h,HEIF) \
	$(call has_header,gif_lib.h,GIF) $(call has_header,blosc.h,BLOSC) \
	$(shell pkg-config --exists libopenjp2 2>/dev/null && echo OPENJPEG)
# Found when it is first needed, which is after `setup`.
WITH ?= $(eval WITH := $(strip $(INSTALLED)))$(WITH)

# libheif is opened at run time.
WEBP_LIBS := -lwebpdemux -lwebpmux -lwebp
BLOSC_LIBS := -lblosc
GIF_LIBS := -lgif
OPENJPEG_LIBS := -lopenjp2
OPENJPEG_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libopenjp2))
LIBS += $(foreach name,$(WITH),$($(name)_LIBS))

OPTIONAL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(shell grep -l 'ifdef HAVE_' $(SOURCES)))
$(OPTIONAL_OBJECTS) lint-tidy: PROJECT_CPPFLAGS += $(foreach name,$(WITH),-DHAVE_$(name) $($(name)_FLAGS))

# Those objects are made again when a library comes or goes.
.PHONY: look-for-libraries
$(OPTIONAL_OBJECTS): $(BUILD)/obj/with
$(BUILD)/obj/with: look-for-libraries | $(AFTER_SETUP)
	@mkdir -p $(@D) && echo '$(WITH)' | cmp -s - $@ || echo '$(WITH)' >$@
