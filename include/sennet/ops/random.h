/* Random numbers.
 *
 * The generator is counter-based: each element is a function of the seed, the counter and its own index. So a
 * result does not depend on the thread count, nor on when its job runs. Later versions draw the same
 * numbers, up to rounding.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_RANDOM_H
#define SENNET_OPS_RANDOM_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* A stream of draws: `sn_rng rng = {.seed = 42};`. Each call that is accepted takes the counter and adds one
 * to it before it returns, whatever the size of its result. Copy the struct to replay the stream. It belongs
 * to one thread at a time. */
typedef struct sn_rng {
  uint64_t seed;
  uint64_t counter;
} sn_rng;

/* The distributions, and what their parameters `a` and `b` mean. */
typedef enum sn_random_op {
  SN_RANDOM_UNIFORM = 1,          /* in [a, b) */
  SN_RANDOM_NORMAL = 2,           /* with mean a and standard deviation b */
  SN_RANDOM_TRUNCATED_NORMAL = 3, /* the same, drawn again until it is within 2b of a */
  SN_RANDOM_LOG_NORMAL = 4,       /* whose logarithm has mean a and standard deviation b */
  SN_RANDOM_EXPONENTIAL = 5,      /* with rate a, and so mean 1 / a; b is not used */
  SN_RANDOM_BERNOULLI = 6         /* 1 with probability a, or else 0; b is not used */
} sn_random_op;

/* Independent draws. `dtype` is a float type, or any type for Bernoulli. A parameter that is not finite, or
 * that the distribution does not allow, is refused. */
SN_API sn_tensor *sn_random(sn_scope *scope, sn_rng *rng, sn_random_op op, sn_dtype dtype, sn_shape shape,
                            double a, double b);

/* The same with float tensors as parameters, whose values are not checked. `b` is NULL where it is not used.
 * The result's shape is the broadcast of theirs and `shape`, so SN_SCALAR gives one draw for each parameter.
 * SN_DTYPE_NONE stands for the type of `a`. */
SN_API sn_tensor *sn_random_with(sn_scope *scope, sn_rng *rng, sn_random_op op, sn_dtype dtype,
                                 sn_shape shape, sn_tensor *a, sn_tensor *b);

/* sn_random by name. */
SN_API sn_tensor *sn_random_uniform(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double low,
                                    double high);
SN_API sn_tensor *sn_random_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double mean,
                                   double deviation);
SN_API sn_tensor *sn_random_truncated_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                                             double mean, double deviation);
SN_API sn_tensor *sn_random_log_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                                       double mean, double deviation);
SN_API sn_tensor *sn_random_exponential(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                                        double rate);
SN_API sn_tensor *sn_random_bernoulli(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                                      double probability);

/* Draws `samples` class indices, with replacement, from each row of `logits`: log-probabilities along the
 * last axis, which need not be normalised. [..., classes] gives [..., samples], in i32 or i64. A class whose
 * logit is NaN or -infinity is never drawn, unless the row has no other, and then all are equally likely. */
SN_API sn_tensor *sn_multinomial(sn_scope *scope, sn_rng *rng, sn_tensor *logits, int64_t samples,
                                 sn_dtype dtype);

/* Multiplies each element of a float tensor by 0 with probability `ratio`, in [0, 1), and otherwise by
 * 1 / (1 - ratio). Unless `mask` is NULL, it gets a bool tensor that is true for the elements kept. */
SN_API sn_tensor *sn_dropout(sn_scope *scope, sn_rng *rng, sn_tensor *x, double ratio, sn_tensor **mask);

SN_END_DECLS
#endif
