# The fast PNG writer joins libdeflate's streams with the help of zlib, which libpng brings anyway.
PACKAGES += zlib1g-dev
LIBS += -lz
