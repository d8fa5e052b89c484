/* Decodes PNG and JPEG files of every kind to 8-bit RGBA. */
#include "inputs.h"

#include <stdlib.h>
#include <string.h>

static bool is_png(const char *data, size_t size) {
  return size >= 4 && memcmp(data, "\x89PNG", 4) == 0;
}

bool is_image(const char *data, size_t size) {
  return is_png(data, size) || (size >= 3 && memcmp(data, "\xff\xd8\xff", 3) == 0);
}

#ifndef HAVE_IMAGES

bool decode_image(const char *data, size_t size, image *picture, sn_error *error) {
  (void)picture;
  return fail(error, "it is a %s image, and this sennet was built without libpng and libjpeg",
              is_png(data, size) ? "PNG" : "JPEG");
}

#else

#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

enum { MOST_PIXELS = 1 << 28 };

static bool make_room(image *picture, uint64_t height, uint64_t width, sn_error *error) {
  if (height * width > MOST_PIXELS) return fail(error, "it is past the limit of 2^28 pixels");
  picture->height = (int64_t)height;
  picture->width = (int64_t)width;
  picture->rgba = allocate(height * width, 4);
  return true;
}

static uint32_t tiff_number(const unsigned char *tiff, size_t at, size_t bytes) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes; i++) number = number << 8 | tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)];
  return number;
}

/* The first orientation in a file counts. A later Exif segment is an editor's, or continues the first. */
static void read_orientation(const unsigned char *tiff, size_t size, image *picture) {
  enum { HEADER = 8, ENTRY = 12, ORIENTATION = 0x0112, LONG_TYPE = 4 };
  if (size < HEADER || (memcmp(tiff, "II*\0", 4) != 0 && memcmp(tiff, "MM\0*", 4) != 0)) return;
  size_t directory = tiff_number(tiff, 4, 4);
  if (directory + 2 > size) return;
  size_t left = tiff_number(tiff, directory, 2);
  for (size_t at = directory + 2; !picture->orientation && left > 0 && at + ENTRY <= size;
       left--, at += ENTRY) {
    uint32_t value = tiff_number(tiff, at + 8, tiff_number(tiff, at + 2, 2) == LONG_TYPE ? 4 : 2);
    if (tiff_number(tiff, at, 2) == ORIENTATION && value <= 8) picture->orientation = (int)value;
  }
}

static void png_failed(png_structp png, png_const_charp message) {
  fail(png_get_error_ptr(png), "the PNG is truncated or damaged: %s", message);
  png_longjmp(png, 1);
}

static void png_warned(png_structp png, png_const_charp message) {
  (void)png;
  (void)message;
}

static bool read_png(png_structp png, png_infop info, size_t size, image *picture, sn_error *error) {
  if (setjmp(png_jmpbuf(png))) return false;
  /* libpng's own limits would refuse a very long strip, and a large chunk of text or a colour profile. */
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  if (size > png_get_chunk_malloc_max(png)) png_set_chunk_malloc_max(png, size);
  png_read_info(png, info);
  if (!make_room(picture, png_get_image_height(png, info), png_get_image_width(png, info), error))
    return false;
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xff, PNG_FILLER_AFTER);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (int64_t row = 0; row < passes * picture->height; row++)
    png_read_row(png, picture->rgba + row % picture->height * picture->width * 4, NULL);
  return true;
}

/* What follows the pixels matters only for an orientation, so it may be damaged or missing. */
static void read_png_tail(png_structp png, png_infop info, image *picture) {
  if (!setjmp(png_jmpbuf(png))) png_read_end(png, info);
  png_bytep exif;
  png_uint_32 exif_size;
  if (png_get_eXIf_1(png, info, &exif_size, &exif)) read_orientation(exif, exif_size, picture);
}

static bool decode_png(const char *data, size_t size, image *picture, sn_error *error) {
  FILE *file = fmemopen((void *)data, size, "rb");
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, png_failed, png_warned);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  bool decoded = file && info ? read_png(png, info, size, picture, error) : fail(error, "out of memory");
  if (decoded) read_png_tail(png, info, picture);
  png_destroy_read_struct(&png, &info, NULL);
  if (file) fclose(file);
  return decoded;
}

typedef struct jpeg_errors {
  struct jpeg_error_mgr manager;
  jmp_buf escape;
  sn_error *error;
  bool ended_early; /* before its end marker */
} jpeg_errors;

static void jpeg_failed(j_common_ptr jpeg) {
  jpeg_errors *errors = (jpeg_errors *)jpeg->err;
  char message[JMSG_LENGTH_MAX];
  errors->manager.format_message(jpeg, message);
  int code = errors->manager.msg_code;
  bool unsupported = code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED ||
                     code == JERR_CONVERSION_NOTIMPL || code == JERR_FRACT_SAMPLE_NOTIMPL;
  fail(errors->error, "the JPEG is %s: %s",
       unsupported ? "of a kind that libjpeg lacks" : "truncated or damaged", message);
  longjmp(errors->escape, 1);
}

/* libjpeg only warns of lost pixels, and fills in grey. These warnings are the ones that lose none. */
static void jpeg_warned(j_common_ptr jpeg, int level) {
  if (level >= 0) return;
  switch (jpeg->err->msg_code) {
  case JWRN_JPEG_EOF: ((jpeg_errors *)jpeg->err)->ended_early = true; break;
  case JWRN_ADOBE_XFORM:
  case JWRN_EXTRANEOUS_DATA:
  case JWRN_JFIF_MAJOR:
  case JWRN_NOT_SEQUENTIAL: break;
  default: jpeg_failed(jpeg);
  }
}

/* Whether a file that ended early lacks only its end marker. A cut inside a scan has raised a warning of its
 * own, except with arithmetic coding. A cut between scans leaves a channel or some bits unread. */
static bool has_every_scan(const struct jpeg_decompress_struct *jpeg) {
  for (int channel = 0; channel < jpeg->num_components; channel++) {
    if (!jpeg->comp_info[channel].quant_table) return false;
    for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++)
      if (jpeg->coef_bits[channel][k] != 0) return false;
  }
  return !jpeg->arith_code;
}

/* Adobe's programs, which write nearly all such files, store the inks inverted. */
static void ink_to_light(image *picture, bool inverted) {
  for (unsigned char *pixel = picture->rgba; pixel < picture->rgba + picture->height * picture->width * 4;
       pixel += 4) {
    int flip = inverted ? 0 : 0xff;
    for (int i = 0; i < 3; i++)
      pixel[i] = (unsigned char)(((pixel[i] ^ flip) * (pixel[3] ^ flip) + 127) / 255);
    pixel[3] = 0xff;
  }
}

static bool read_jpeg(struct jpeg_decompress_struct *jpeg, const char *data, size_t size, image *picture) {
  jpeg_errors *errors = (jpeg_errors *)jpeg->err;
  if (setjmp(errors->escape)) return false;
  jpeg_create_decompress(jpeg);
  jpeg_mem_src(jpeg, (const unsigned char *)data, size);
  jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(jpeg, TRUE);
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
    if (marker->data_length > 6 && memcmp(marker->data, "Exif\0", 6) == 0)
      read_orientation(marker->data + 6, marker->data_length - 6, picture);
  if (!make_room(picture, jpeg->image_height, jpeg->image_width, errors->error)) return false;
  if (jpeg->out_color_space != JCS_CMYK) jpeg->out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(jpeg);
  while (jpeg->output_scanline < jpeg->output_height)
    jpeg_read_scanlines(jpeg, &(JSAMPROW){picture->rgba + jpeg->output_scanline * picture->width * 4}, 1);
  if (errors->ended_early && !has_every_scan(jpeg))
    return fail(errors->error, "the JPEG is truncated: it ends before its last scan does");
  if (jpeg->out_color_space == JCS_CMYK) ink_to_light(picture, jpeg->saw_Adobe_marker);
  return true;
}

static bool decode_jpeg(const char *data, size_t size, image *picture, sn_error *error) {
  jpeg_errors errors = {.error = error};
  struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors.manager)};
  errors.manager.error_exit = jpeg_failed;
  errors.manager.emit_message = jpeg_warned;
  bool decoded = read_jpeg(&jpeg, data, size, picture);
  jpeg_destroy_decompress(&jpeg);
  return decoded;
}

bool decode_image(const char *data, size_t size, image *picture, sn_error *error) {
  *picture = (image){0};
  return (is_png(data, size) ? decode_png : decode_jpeg)(data, size, picture, error);
}

#endif
