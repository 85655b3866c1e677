/* The table of formats: what each is called, how it starts, and what it can hold. */
#include "format/format.h"

#include "base/file.h"
#include "base/memory.h"
#include "format/heif/library.h"
#include "format/zarr/store.h"

#include <assert.h>
#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

extern const struct reader_ops tiff_reader_ops, png_reader_ops, jpeg_reader_ops, npy_reader_ops,
    webp_reader_ops, heif_reader_ops, jpeg2000_reader_ops, gif_reader_ops, bmp_reader_ops,
    pnm_reader_ops, zarr_reader_ops;
extern const struct writer_ops tiff_writer_ops, png_writer_ops, jpeg_writer_ops, npy_writer_ops,
    webp_writer_ops, avif_writer_ops, zarr_writer_ops;

static bool starts_with(const void *start, size_t bytes, const char *magic, size_t magic_bytes)
{
    return bytes >= magic_bytes && memcmp(start, magic, magic_bytes) == 0;
}

static bool is_tiff(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "II*\0", 4) || starts_with(start, bytes, "MM\0*", 4) ||
           starts_with(start, bytes, "II+\0", 4) || starts_with(start, bytes, "MM\0+", 4);
}

/* Half of the signature is enough: a file whose other half is wrong is a damaged PNG. */
static bool is_png(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "\x89PNG", 4);
}

static bool is_jpeg(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "\xff\xd8\xff", 3);
}

static bool is_npy(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "\x93NUMPY", 6);
}

static bool is_webp(const void *start, size_t bytes)
{
    return bytes >= 12 && !memcmp(start, "RIFF", 4) && !memcmp((const char *)start + 8, "WEBP", 4);
}

/* Whether the first box of an ISO media file lists this brand. */
static bool has_brand(const char *start, size_t bytes, const char *brand)
{
    if (bytes < 12 || memcmp(start + 4, "ftyp", 4) != 0)
        return false;
    for (size_t at = 8; at + 4 <= smaller(bytes, bytes_get(start, 4, true)); at += 4)
        if (memcmp(start + at, brand, 4) == 0)
            return true;
    return false;
}

static bool is_avif(const void *start, size_t bytes)
{
    return has_brand(start, bytes, "avif") || has_brand(start, bytes, "avis");
}

static bool is_heic(const void *start, size_t bytes)
{
    return has_brand(start, bytes, "heic") || has_brand(start, bytes, "heix") ||
           has_brand(start, bytes, "mif1");
}

static bool is_jpeg2000(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "\0\0\0\fjP  ", 8) ||
           starts_with(start, bytes, "\xff\x4f\xff\x51", 4);
}

static bool is_gif(const void *start, size_t bytes)
{
    return starts_with(start, bytes, "GIF87a", 6) || starts_with(start, bytes, "GIF89a", 6);
}

/* Text can start with these two letters too, so the size of the header must be a likely one. */
static bool is_bmp(const void *start, size_t bytes)
{
    const uint64_t header_bytes = bytes >= 18 ? bytes_get((const char *)start + 14, 4, false) : 0;
    return starts_with(start, bytes, "BM", 2) &&
           (header_bytes == 12 || (header_bytes >= 40 && header_bytes <= 124));
}

static bool is_pnm(const void *start, size_t bytes)
{
    const uint8_t *text = start;
    size_t at = 2;
    while (at < bytes && isspace(text[at]))
        at++;
    if (at == 2 || at >= bytes || text[0] != 'P' || text[1] < '1' || text[1] > '7')
        return false;
    return text[at] == '#' ||
           (text[1] == '7' ? text[2] == '\n' && isupper(text[at]) : isdigit(text[at]));
}

#define ALL_TYPES (DTYPE_BIT(DT_BF16) - DTYPE_BIT(DT_U8))
#define REAL_TYPES (ALL_TYPES & ~(DTYPE_BIT(DT_BOOL) | DTYPE_BIT(DT_C64) | DTYPE_BIT(DT_C128)))

static const format_info formats[FORMAT_COUNT] = {
    [FORMAT_NONE] = {.name = "unknown", .extensions = ""},
    [FORMAT_TIFF] = {.name = "TIFF",
                     .extensions = " .tif .tiff .btf .tf8 ",
                     .probe = is_tiff,
                     .types = REAL_TYPES,
                     .palette_types = DTYPE_BIT(DT_U8) | DTYPE_BIT(DT_U16),
                     .max_side = INT32_MAX,
                     .max_channels = UINT16_MAX,
                     .holds_pages = true,
                     .has_compression = true,
                     .has_tiles = true,
                     .reader = &tiff_reader_ops,
                     .writer = &tiff_writer_ops},
    [FORMAT_PNG] = {.name = "PNG",
                    .extensions = " .png ",
                    .probe = is_png,
                    .types = DTYPE_BIT(DT_U8) | DTYPE_BIT(DT_U16),
                    .palette_types = DTYPE_BIT(DT_U8),
                    .max_side = INT32_MAX,
                    .max_channels = 4,
                    .compression = COMPRESS_DEFLATE,
                    .reader = &png_reader_ops,
                    .writer = &png_writer_ops},
    [FORMAT_JPEG] = {.name = "JPEG",
                     .extensions = " .jpg .jpeg .jpe .jfif ",
                     .probe = is_jpeg,
                     .types = DTYPE_BIT(DT_U8),
                     .max_side = 65500,
                     .max_channels = 4,
                     .has_quality = true,
                     .reader = &jpeg_reader_ops,
                     .writer = &jpeg_writer_ops},
    [FORMAT_NPY] = {.name = ".npy",
                    .extensions = " .npy ",
                    .probe = is_npy,
                    .types = ALL_TYPES,
                    .holds_arrays = true,
                    .reader = &npy_reader_ops,
                    .writer = &npy_writer_ops},
    [FORMAT_WEBP] = {.name = "WebP",
                     .extensions = " .webp ",
                     .probe = is_webp,
                     .package = "libwebp-dev",
#ifdef HAVE_WEBP
                     .reader = &webp_reader_ops,
                     .writer = &webp_writer_ops,
#endif
                     .types = DTYPE_BIT(DT_U8),
                     .max_side = 16383,
                     .max_channels = 4,
                     .has_quality = true,
                     .has_lossless = true},
    [FORMAT_AVIF] = {.name = "AVIF",
                     .extensions = " .avif ",
                     .probe = is_avif,
                     .package = "libheif-dev",
#ifdef HAVE_HEIF
                     .lacks = heif_lacks_for_avif,
                     .reader = &heif_reader_ops,
                     .writer = &avif_writer_ops,
#endif
                     .types = DTYPE_BIT(DT_U8) | DTYPE_BIT(DT_U16),
                     .max_side = 16384,
                     .max_channels = 4,
                     .has_quality = true,
                     .has_lossless = true},
    [FORMAT_HEIC] = {.name = "HEIC",
                     .extensions = " .heic .heif .hif ",
                     .probe = is_heic,
#ifdef HAVE_HEIF
                     .lacks = heif_lacks_for_heic,
                     .reader = &heif_reader_ops,
#endif
                     .package = "libheif-dev"},
    [FORMAT_JPEG2000] = {.name = "JPEG 2000",
                         .extensions = " .jp2 .j2k .j2c .jpc .jpf .jpx ",
                         .probe = is_jpeg2000,
#ifdef HAVE_OPENJPEG
                         .reader = &jpeg2000_reader_ops,
#endif
                         .package = "libopenjp2-7-dev"},
    [FORMAT_GIF] = {.name = "GIF",
                    .extensions = " .gif ",
                    .probe = is_gif,
#ifdef HAVE_GIF
                    .reader = &gif_reader_ops,
#endif
                    .package = "libgif-dev"},
    [FORMAT_BMP] = {.name = "BMP",
                    .extensions = " .bmp .dib ",
                    .probe = is_bmp,
                    .reader = &bmp_reader_ops},
    [FORMAT_PNM] = {.name = "PNM",
                    .extensions = " .pnm .pbm .pgm .ppm .pam ",
                    .probe = is_pnm,
                    .reader = &pnm_reader_ops},
    [FORMAT_ZARR] = {.name = "Zarr",
                     .extensions = " .zarr ",
                     .probe_folder = zarr_is_node,
                     .types = ALL_TYPES,
                     .holds_arrays = true,
                     .has_compression = true,
                     .has_tiles = true,
                     .compression = COMPRESS_ZSTD,
                     .reader = &zarr_reader_ops,
                     .writer = &zarr_writer_ops},
};

const format_info *image_format_info(image_format format)
{
    assert(format < FORMAT_COUNT);
    return &formats[format];
}

const char *image_format_name(image_format format)
{
    return formats[format].name;
}

unsigned image_format_types(image_format format)
{
    return formats[format].types;
}

image_format image_format_of_name(const char *path)
{
    const char *extension = path_extension(path);
    const size_t length = strlen(extension);
    for (image_format format = FORMAT_NONE + 1; format < FORMAT_COUNT; format++)
        for (const char *at = formats[format].extensions; (at = strchr(at, '.')); at++)
            if (strcspn(at, " ") == length && strncasecmp(at, extension, length) == 0)
                return format;
    return FORMAT_NONE;
}

image_format image_format_to_write(const char *path)
{
    const image_format format = image_format_of_name(path);
    return formats[format].types ? format : FORMAT_NONE;
}

jitsvc_status image_format_check(image_format format, jitsvc_error *err)
{
    const format_info *f = &formats[format];
    const char *lacking = f->lacks ? f->lacks() : NULL;
    if (!f->reader)
        return error_set(err, JITSVC_ERR_UNSUPPORTED,
                         "%s needs a library that this build lacks: install %s, and build again",
                         f->name, f->package);
    return lacking ? error_set(err, JITSVC_ERR_UNSUPPORTED,
                               "%s needs a library that is missing: %s", f->name, lacking)
                   : JITSVC_OK;
}

image_format image_format_of_content(const void *start, size_t bytes)
{
    for (image_format format = FORMAT_NONE + 1; format < FORMAT_COUNT; format++)
        if (formats[format].probe && formats[format].probe(start, bytes))
            return format;
    return FORMAT_NONE;
}

image_format image_format_of_folder(int fd)
{
    for (image_format format = FORMAT_NONE + 1; format < FORMAT_COUNT; format++)
        if (formats[format].probe_folder && formats[format].probe_folder(fd))
            return format;
    return FORMAT_NONE;
}

const char *image_unread_format(const void *start, size_t bytes)
{
    static const struct {
        size_t offset;
        const char *magic, *name;
    } others[] = {
        {4, "JXL ", "a JPEG XL"},   {0, "8BPS", "a Photoshop"},      {0, "v/1\1", "an OpenEXR"},
        {0, "SIMPLE  =", "a FITS"}, {0, "#?RADIANCE", "a Radiance"}, {0, "qoif", "a QOI"},
        {0, "gimp xcf", "a GIMP"},  {0, "ZISRAWFILE", "a CZI"},      {0, "NRRD000", "an NRRD"},
        {128, "DICM", "a DICOM"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        size_t length = strlen(others[i].magic);
        if (others[i].offset + length <= bytes &&
            memcmp((const char *)start + others[i].offset, others[i].magic, length) == 0)
            return others[i].name;
    }
    return NULL;
}

bool file_starts_like_image(const char *path)
{
    char start[IMAGE_START_BYTES];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    ssize_t got = read(fd, start, sizeof start);
    close(fd);
    return got > 0 &&
           (image_format_of_content(start, got) != FORMAT_NONE || image_unread_format(start, got));
}
