# `make` builds build/jitsvc and installs nothing. `make help` lists the other targets, which are in mk/.
BUILD ?= build
CFLAGS ?= -O2 -g

# `make setup GOAL` installs BUILD_PACKAGES, FORMAT_PACKAGES (mk/optional.mk) and PACKAGES_FOR_GOAL.
# A goal that has no such list, such as `test`, gets PACKAGES. The demo gets only BUILD_PACKAGES.
BUILD_PACKAGES := gcc g++ libc6-dev pkg-config libtiff-dev libpng-dev libjpeg-dev libdeflate-dev \
	libinih-dev libexpat1-dev libjansson-dev libkissfft-dev libxxhash-dev libzstd-dev liblcms2-dev
PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist python3-numpy python3-scipy \
	python3-pil python3-tifffile python3-rasterio python3-gdal python3-openslide python3-skimage \
	libvips-tools libheif-plugin-x265?

PROJECT_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Iruntime
PROJECT_CFLAGS := -std=c11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-fPIC -fvisibility=hidden -pthread $(if $(WERROR),-Werror) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
LIBS = -ltiff -lpng -ljpeg -ldeflate -lzstd -lexpat -ljansson -llcms2 -linih -lkissfft-float -ldl -lm

COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS)

SOURCES := $(sort $(shell find runtime -name '*.c'))
DEVICE_SOURCES := $(sort $(shell find include runtime -name '*.cu' -o -name '*.cuh' -o -name '*.ini' -o -name '*.ptx'))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter runtime/cli/%,$(SOURCES)))
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out runtime/cli/%,$(SOURCES))) \
	$(BUILD)/obj/embedded_files.o
RUNTIME := $(BUILD)/obj/runtime.a

.PHONY: all setup clean
.DELETE_ON_ERROR:
.PRECIOUS: $(BUILD)/obj/%.o
all: $(BUILD)/jitsvc

GOALS := $(or $(filter-out setup,$(MAKECMDGOALS)),all)

# In `make -j setup test`, nothing compiles before the packages are there.
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))
deb dist bench sanitize test-threads fuzz-program lint-tidy: | $(AFTER_SETUP)

$(foreach goal,all library native examples install uninstall clean help demo, \
	$(eval PACKAGES_FOR_$(goal) :=))
packages_for = $(if $(filter undefined,$(origin PACKAGES_FOR_$(1))),$(PACKAGES),$(PACKAGES_FOR_$(1)))

setup:
	@sh mk/setup.sh $(sort $(BUILD_PACKAGES) $(if $(filter-out demo,$(GOALS)),$(FORMAT_PACKAGES)) \
		$(foreach goal,$(GOALS),$(call packages_for,$(goal))))

$(BUILD)/obj/%.o: %.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/embedded_files.c: mk/embed.sh $(DEVICE_SOURCES)
	@mkdir -p $(@D)
	sh mk/embed.sh $(DEVICE_SOURCES) >$@

$(BUILD)/obj/embedded_files.o: $(BUILD)/obj/embedded_files.c | $(AFTER_SETUP)
	$(COMPILE) -c $< -o $@

$(RUNTIME): $(OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

# The program finds its shipped plugins through this link.
$(BUILD)/plugins:
	@mkdir -p $(@D)
	ln -sfnr plugins $@

$(BUILD)/jitsvc: $(CLI_OBJECTS) $(RUNTIME) | $(BUILD)/plugins
	$(LINK) $^ $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
