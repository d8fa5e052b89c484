/* Ops that read a tensor between its elements: resizing, RoI align, grid sampling, and cropping camera
 * frames.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_RESAMPLE_H
#define SENNET_OPS_RESAMPLE_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

typedef enum sn_interpolation {
  SN_INTERPOLATE_LINEAR = 0,
  SN_INTERPOLATE_NEAREST = 1,
  SN_INTERPOLATE_CUBIC = 2
} sn_interpolation;

/* Where element i of a resized axis lies in the input, whose n elements become m = n * scale. */
typedef enum sn_resize_coordinates {
  SN_RESIZE_HALF_PIXEL = 0,           /* (i + 0.5) / scale - 0.5, as image libraries do */
  SN_RESIZE_HALF_PIXEL_SYMMETRIC = 1, /* the same, but centred where m is not whole */
  SN_RESIZE_PYTORCH_HALF_PIXEL = 2,   /* the same as the first, but 0 where one element results */
  SN_RESIZE_ALIGN_CORNERS = 3,        /* i * (n - 1) / (floor(m) - 1) */
  SN_RESIZE_ASYMMETRIC = 4,           /* i / scale */
  SN_RESIZE_TF_HALF_PIXEL = 5,        /* (i + 0.5) / scale */
  SN_RESIZE_CROP = 6                  /* evenly from crop_start * (n - 1) to crop_end * (n - 1) */
} sn_resize_coordinates;

/* Which element is the nearest one. */
typedef enum sn_resize_rounding {
  SN_RESIZE_HALF_DOWN = 0,
  SN_RESIZE_HALF_UP = 1,
  SN_RESIZE_FLOOR = 2,
  SN_RESIZE_CEIL = 3
} sn_resize_rounding;

typedef enum sn_resize_aspect {
  SN_RESIZE_STRETCH = 0, /* each axis gets its size */
  SN_RESIZE_FIT = 1,     /* all get the largest scale that exceeds none of the sizes */
  SN_RESIZE_COVER = 2    /* all get the smallest scale that reaches all of them */
} sn_resize_aspect;

typedef struct sn_resize_options {
  size_t size;
  sn_axes axes; /* one for each size or scale; by default, the last ones */
  sn_interpolation interpolation;
  sn_resize_coordinates coordinates;
  sn_resize_rounding rounding; /* nearest only */
  sn_resize_aspect aspect;     /* sn_resize only */
  float cubic_a;               /* the filter's slope at 1: -0.75 by default, and -0.5 in Pillow */
  /* Widens a linear or cubic filter along an axis that shrinks, so that every element counts. */
  bool antialias;
  /* Drops the part of a filter that is past an edge, where by default the edge repeats. With `antialias`,
   * this is how Pillow resizes. */
  bool exclude_outside;
  /* SN_RESIZE_CROP only: the range along each of the axes, where 0 is its first element and 1 its last, and
   * the result at places outside the input. */
  double crop_start[SN_MAX_RANK], crop_end[SN_MAX_RANK];
  double outside_value;
} sn_resize_options;

/* Resizes as many axes as `sizes` has entries. So SN_SHAPE(224, 224) resizes NCHW images, and with
 * `.axes = SN_AXES(0, 1)` an HWC one. Nearest takes any type. Linear and cubic take floats, and integers of
 * up to 32 bits, whose results are rounded to nearest and saturated. */
SN_API sn_tensor *sn_resize(sn_scope *scope, sn_tensor *x, sn_shape sizes, const sn_resize_options *options);

/* Upsamples or downsamples `count` axes, each to floor(size * scale) elements. */
SN_API sn_tensor *sn_resize_by(sn_scope *scope, sn_tensor *x, const float *scales, size_t count,
                               const sn_resize_options *options);

/* How a bin's samples are pooled. */
typedef enum sn_roi_pooling {
  SN_ROI_AVERAGE = 0,
  SN_ROI_MAX = 1 /* the largest of their weighted corners, as ONNX defines it */
} sn_roi_pooling;

typedef struct sn_roi_align_options {
  size_t size;
  sn_layout layout;    /* of `x` and of the result */
  float spatial_scale; /* from the regions' coordinates to those of `x`; 1 by default */
  int samples;         /* in a bin along each axis, up to 4096; by default, its length rounded up */
  sn_roi_pooling pooling;
  /* Leaves out the shift by half a pixel, and makes each region at least 1x1, as the first Mask R-CNN did. */
  bool unaligned;
} sn_roi_align_options;

/* Pools regions of the images `x` into `height` x `width` bins each, from bilinear samples. `regions` is
 * [R, 4], each x1, y1, x2, y2. `batch_indices` is i32 or i64 [R] and says which image each is of; NULL means
 * the first. The result is [R, C, height, width], or its channels-last form. Takes f32 and halves. */
SN_API sn_tensor *sn_roi_align(sn_scope *scope, sn_tensor *x, sn_tensor *regions, sn_tensor *batch_indices,
                               int64_t height, int64_t width, const sn_roi_align_options *options);

/* What lies outside an image that is sampled. */
typedef enum sn_grid_padding { SN_GRID_ZEROS = 0, SN_GRID_BORDER = 1, SN_GRID_REFLECT = 2 } sn_grid_padding;

typedef struct sn_grid_sample_options {
  size_t size;
  sn_layout layout; /* of `x` and of the result */
  sn_interpolation interpolation;
  sn_grid_padding padding;
  bool align_corners; /* -1 and 1 are the centres of the corner pixels, and not their outer edges */
} sn_grid_sample_options;

/* Samples images [N, C, ...] with D spatial axes at the points of `grid`, [N, ..., D]. A point's coordinates
 * run from -1 to 1 and start with the last axis: x, y, z. The result has the channels of `x` and the spatial
 * axes of `grid`, and is 0 at a point with a NaN. Takes f32 and halves. */
SN_API sn_tensor *sn_grid_sample(sn_scope *scope, sn_tensor *x, sn_tensor *grid,
                                 const sn_grid_sample_options *options);

/* The grid with which sn_grid_sample applies affine maps. `size` is that of its result, [batch, channels,
 * height, width] or with a depth too. `theta` is floats, [batch, 2, 3] or [batch, 3, 4]. */
SN_API sn_tensor *sn_affine_grid(sn_scope *scope, sn_tensor *theta, sn_shape size, bool align_corners);

typedef enum sn_frame_format {
  SN_FRAME_RGB = 0,
  SN_FRAME_BGR = 1,
  SN_FRAME_RGBA = 2, /* the fourth byte is ignored */
  SN_FRAME_BGRA = 3,
  SN_FRAME_NV12 = 4, /* rows of Y, and then half as many rows of U V pairs, with the same pitch */
  SN_FRAME_YUYV = 5  /* Y U Y V for each two pixels */
} sn_frame_format;

/* How YUV becomes RGB. */
typedef enum sn_frame_colours {
  SN_FRAME_BT601 = 0, /* Y from 16 to 235, as most cameras give it */
  SN_FRAME_BT709 = 1, /* the same range, with the weights of HD video */
  SN_FRAME_JPEG = 2   /* BT.601 with Y from 0 to 255 */
} sn_frame_colours;

typedef struct sn_crop_frame_options {
  size_t size;
  sn_frame_format format;
  sn_frame_colours colours;
  /* The picture's size in pixels, where rows are padded or there are spare ones. By default, all that fit. */
  int64_t frame_width, frame_height;
  int64_t chroma_row; /* where NV12's pairs start; by default, they are the last third of the rows */
  /* A value from 0 to 255 becomes (value * scale - mean) / std, by the result's channels. By default the
   * scale is 1/255, and each std 1. */
  float scale, mean[3], std[3];
  sn_layout layout; /* of the result */
  bool bgr;         /* the order of the result's channels, which by default is RGB */
  bool relative;    /* regions are in fractions of the picture's width and height, and not in pixels */
  /* Widens or heightens each region about its centre to the result's proportions, as a letterbox does. */
  bool keep_aspect;
  bool repeat_edge;    /* outside the picture is its nearest pixel, and not `outside_value` */
  float outside_value; /* a grey from 0 to 255 */
} sn_crop_frame_options;

/* Makes a network's input from regions of a camera's frame. It crops, rotates, resizes bilinearly, converts
 * colours and normalises in one pass, which reads only the pixels that it needs.
 *
 * `frame` is u8 [rows, pitch], or [rows, width, bytes of a pixel]. `regions` is f32 [R, 4], each x1, y1, x2,
 * y2; or [R, 5], each the centre's x and y, the width, the height and an angle in radians, clockwise as seen.
 * NULL is the whole picture, which spans from 0 to its width and height. A negative size mirrors, and a
 * region that is not finite lies outside. The result is f32 [R, 3, height, width], or its channels-last form.
 */
SN_API sn_tensor *sn_crop_frame(sn_scope *scope, sn_tensor *frame, sn_tensor *regions, int64_t height,
                                int64_t width, const sn_crop_frame_options *options);

SN_END_DECLS
#endif
