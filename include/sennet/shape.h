/* Element types, shapes and axes. All are plain values. */
#ifndef SENNET_SHAPE_H
#define SENNET_SHAPE_H

#include <sennet/base.h>

SN_BEGIN_DECLS

typedef enum sn_dtype {
  SN_DTYPE_NONE = 0, /* not known yet; in options, the default */
  SN_F32 = 1,
  SN_F16 = 2,
  SN_BF16 = 3,
  SN_F64 = 4,
  SN_I8 = 5,
  SN_I16 = 6,
  SN_I32 = 7,
  SN_I64 = 8,
  SN_U8 = 9,
  SN_U16 = 10,
  SN_U32 = 11,
  SN_U64 = 12,
  SN_BOOL = 13 /* one byte, 0 or 1 */
} sn_dtype;

/* Bytes per element, or 0 for a value that is no type. */
SN_API size_t sn_dtype_size(sn_dtype dtype);

/* "f32", "i64", "bool" and so on, in static storage. */
SN_API const char *sn_dtype_name(sn_dtype dtype);

#define SN_MAX_RANK 8

/* Tensors are dense and row-major: the last axis is contiguous. Rank 0 is a scalar, and a size may be 0. */
typedef struct sn_shape {
  int rank;
  int64_t dims[SN_MAX_RANK];
} sn_shape;

/* A list of axes, or a permutation. A negative axis counts from the end. */
typedef struct sn_axes {
  int count;
  int axes[SN_MAX_RANK];
} sn_axes;

/* SN_SHAPE(1, 3, 224, 224) and SN_AXES(0, -1). SN_SCALAR is the shape of rank 0, and SN_ALL_AXES is the
 * empty list of axes, which stands for the whole tensor. */
#ifdef __cplusplus
extern "C++" {
template <typename List, typename Item, typename... Values> constexpr List sn__list_of(Values... values) {
  return List{sizeof...(values), {static_cast<Item>(values)...}};
}
}
#define SN_SHAPE(...) (sn__list_of<sn_shape, int64_t>(__VA_ARGS__))
#define SN_AXES(...) (sn__list_of<sn_axes, int>(__VA_ARGS__))
#define SN_SCALAR (sn_shape{})
#define SN_ALL_AXES (sn_axes{})
#else
#define SN_SHAPE(...) ((sn_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SN_AXES(...) ((sn_axes){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})
#define SN_SCALAR ((sn_shape){0, {0}})
#define SN_ALL_AXES ((sn_axes){0, {0}})
#endif

/* The number of elements, or -1 if the rank or a size is invalid or past the limit of 2^46 elements. */
SN_API int64_t sn_shape_count(sn_shape shape);

/* Where an image keeps its channels, whatever the number of its spatial axes. */
typedef enum sn_layout {
  SN_NCHW = 0, /* batch, channels, then space */
  SN_NHWC = 1  /* batch, space, then channels: the faster one */
} sn_layout;

SN_END_DECLS
#endif
