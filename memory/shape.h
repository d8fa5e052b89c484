/* Arithmetic on element types and shapes, and their spelling in messages. No state. */
#ifndef SN_MEMORY_SHAPE_H
#define SN_MEMORY_SHAPE_H

#include <sennet/shape.h>

/* No tensor has more elements, and no axis is longer. An empty tensor's other axes obey it too, so any
 * product of a valid shape's sizes, times an element size, is far from overflow. */
#define SN__MAX_ELEMENTS ((int64_t)1 << 46)

enum { SN__DTYPE_COUNT = SN_BOOL + 1 };

/* A set of element types. */
typedef uint32_t sn__dtypes;
#define SN__TYPE(dtype) (1U << (dtype))
enum {
  SN__HALVES = SN__TYPE(SN_F16) | SN__TYPE(SN_BF16),
  SN__SINGLES = SN__TYPE(SN_F32) | SN__HALVES, /* what the neural-network ops take */
  SN__FLOATS = SN__SINGLES | SN__TYPE(SN_F64),
  SN__SIGNED = SN__TYPE(SN_I8) | SN__TYPE(SN_I16) | SN__TYPE(SN_I32) | SN__TYPE(SN_I64),
  SN__UNSIGNED = SN__TYPE(SN_U8) | SN__TYPE(SN_U16) | SN__TYPE(SN_U32) | SN__TYPE(SN_U64),
  SN__INTEGERS = SN__SIGNED | SN__UNSIGNED,
  SN__INDICES = SN__TYPE(SN_I32) | SN__TYPE(SN_I64),
  SN__NUMBERS = SN__FLOATS | SN__INTEGERS,
  SN__ANY_TYPE = SN__NUMBERS | SN__TYPE(SN_BOOL)
};

/* X(enumerator, short name, C type) for each integer type. */
#define SN__EACH_INTEGER(X) \
  X(SN_I8, i8, int8_t)      \
  X(SN_I16, i16, int16_t)   \
  X(SN_I32, i32, int32_t)   \
  X(SN_I64, i64, int64_t)   \
  X(SN_U8, u8, uint8_t)     \
  X(SN_U16, u16, uint16_t)  \
  X(SN_U32, u32, uint32_t)  \
  X(SN_U64, u64, uint64_t)

static inline bool sn__dtype_in(sn_dtype dtype, sn__dtypes set) {
  return (unsigned)dtype < SN__DTYPE_COUNT && (set & SN__TYPE(dtype));
}

static inline int64_t sn__min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t sn__max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t sn__ceil_div(int64_t a, int64_t b) {
  return a / b + (a % b != 0);
}

static inline int64_t sn__round_up(int64_t a, int64_t multiple) {
  return sn__ceil_div(a, multiple) * multiple;
}

/* The size of the fewest even parts, of at most `limit`, that `count` falls into. */
static inline int64_t sn__even_size(int64_t count, int64_t limit) {
  return count <= limit ? count : sn__ceil_div(count, sn__ceil_div(count, limit));
}

/* These two saturate, so that a size worked out from untrusted numbers is refused and does not wrap. */
static inline int64_t sn__size_mul(int64_t a, int64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return product;
}

static inline int64_t sn__size_add(int64_t a, int64_t b) {
  int64_t sum;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

bool sn__shape_equal(const sn_shape *a, const sn_shape *b);

/* A clause for a message about a rank of -1, which a caller gets by passing on a shape that is not known. */
#define SN__WHY_NO_RANK "which is what sn_tensor_shape gives for a pending tensor, or a recorded one"

/* SN_OK for a valid shape. Otherwise `why` is a clause that can follow the shape in a message. */
sn_status sn__shape_fault(const sn_shape *shape, const char **why);

/* The product of the sizes of axes [begin, end) of a valid shape. */
int64_t sn__shape_product(const sn_shape *shape, int begin, int end);

/* The distance in elements between neighbours along each axis of a valid shape. */
void sn__shape_strides(const sn_shape *shape, int64_t strides[SN_MAX_RANK]);

/* "2x3", or "scalar". It is returned by value, so sn__shape_text(&shape).text can be an argument. */
typedef struct sn__text {
  char text[SN_MAX_RANK * 21];
} sn__text;
sn__text sn__shape_text(const sn_shape *shape);

#endif
