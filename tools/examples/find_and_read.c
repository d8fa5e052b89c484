/* From a camera's frame, through a detector, to a second model for each find. The frames show from none to
 * three cards, each with a handwritten digit.
 *
 *   find_and_read tools/examples/card_finder.onnx tools/digits
 *
 * A frame's whole pipeline is submitted at once. The number of finds is a pending size, so the host waits for
 * nothing between the models, and both read the camera's own NV12 bytes. */
#include "digit_data.h"

#include <sennet/sennet.h>

enum { FRAMES = 8, WIDTH = 256, HEIGHT = 192, PITCH = 320, ROWS = HEIGHT * 3 / 2 };
enum { MOST_CARDS = 3, ZOOM = 4, CARD = SIDE * ZOOM }; /* the detector sees the frame shrunk by the zoom */
enum { GROUND = 20, PAPER = 255, INK = 127, NO_COLOUR = 128 };

typedef struct frame {
  uint8_t bytes[ROWS][PITCH];
  int cards, labels[MOST_CARDS]; /* what it shows, with each card in a column of its own */
  sn_tensor *boxes, *answers;
  sn_fence *done;
} frame;

static digit_set digits;

static void expose(frame *f, int number) {
  memset(f->bytes, GROUND, HEIGHT * sizeof f->bytes[0]);
  memset(f->bytes[HEIGHT], NO_COLOUR, (ROWS - HEIGHT) * sizeof f->bytes[0]);
  f->cards = number % (MOST_CARDS + 1);
  for (int card = 0; card < f->cards; card++) {
    const int digit = number * 2 + card; /* the reader knows these, and errs first on number 21 */
    const int left = card * 2 * CARD + number * ZOOM, top = digit * 7 % 40 * ZOOM;
    f->labels[card] = digits.labels[digit];
    for (int y = 0; y < CARD; y++)
      for (int x = 0; x < CARD; x++)
        f->bytes[top + y][left + x] =
            (uint8_t)(PAPER - (PAPER - INK) * digits.images[digit][y / ZOOM * SIDE + x / ZOOM]);
  }
}

/* Returns the finds as [count, 4]. Nothing has run yet, so the count is pending. */
static sn_tensor *find_cards(sn_scope *s, sn_model *finder, sn_tensor *pixels) {
  sn_tensor *image = sn_crop_frame(s, pixels, NULL, HEIGHT / ZOOM, WIDTH / ZOOM,
                                   SN_OPTIONS(sn_crop_frame_options, .format = SN_FRAME_NV12,
                                              .colours = SN_FRAME_JPEG, .frame_width = WIDTH));
  sn_tensor *found[2];
  sn_model_run(s, finder, &image, 1, found, 2, NULL);
  sn_tensor *boxes = found[0], *scores = found[1];
  sn_tensor *kept =
      sn_non_max_suppression(s, boxes, scores, 0.3F, 0.8F, NULL); /* rows of image, class and box */
  sn_tensor *places = sn_reshape(s, sn_slice(s, kept, 1, 2, 3), SN_SHAPE(-1));
  return sn_gather(s, sn_reshape(s, boxes, SN_SHAPE(-1, 4)), places, 0);
}

/* The reader takes one channel, in which paper is 0 and ink is 1. All the finds are one batch, which may be
 * empty. */
static sn_tensor *read_cards(sn_scope *s, sn_model *reader, sn_tensor *pixels, sn_tensor *boxes) {
  sn_tensor *crops = sn_crop_frame(
      s, pixels, boxes, SIDE, SIDE,
      SN_OPTIONS(sn_crop_frame_options, .format = SN_FRAME_NV12, .colours = SN_FRAME_JPEG,
                 .frame_width = WIDTH, .relative = true, .scale = 1, .mean = {PAPER}, .std = {INK - PAPER}));
  sn_tensor *images = sn_slice(s, crops, 1, 0, 1), *probabilities;
  sn_model_run(s, reader, &images, 1, &probabilities, 1, NULL);
  return sn_argmax(s, probabilities, -1, false);
}

static void submit(sn_runtime *runtime, sn_model *finder, sn_model *reader, frame *f) {
  sn_tensor *pixels = sn_tensor_wrap(runtime, SN_U8, SN_SHAPE(ROWS, PITCH), f->bytes,
                                     SN_OPTIONS(sn_tensor_options, .read_only = true), NULL);
  sn_scope *s = sn_scope_begin(runtime, SN_OPTIONS(sn_scope_options, .label = "frame"));
  f->boxes = sn_tensor_retain(find_cards(s, finder, pixels));
  f->answers = sn_tensor_retain(read_cards(s, reader, pixels, f->boxes));
  f->done = sn_scope_end(s);
  sn_tensor_release(pixels);
}

/* Prints a finished frame's finds, and returns whether they are the cards that it showed. */
static bool check(const frame *f, int number) {
  sn_pin *box_pin = sn_tensor_pin(f->boxes, SN_READ, 0, NULL),
         *answer_pin = sn_tensor_pin(f->answers, SN_READ, 0, NULL);
  const float *boxes = sn_pin_data(box_pin);
  const int64_t *answers = sn_pin_data(answer_pin);
  const int64_t finds = box_pin && answer_pin ? sn_tensor_shape(f->boxes).dims[0] : -1;
  bool ok = finds == f->cards;
  printf("frame %d: %d found", number, (int)finds);
  for (int64_t i = 0; i < finds; i++) {
    const int x = (int)(boxes[4 * i] * WIDTH + 0.5F), y = (int)(boxes[4 * i + 1] * HEIGHT + 0.5F),
              card = x / (2 * CARD);
    printf(", a %d at (%d, %d)", (int)answers[i], x, y);
    ok = ok && card < f->cards && answers[i] == f->labels[card];
  }
  printf("\n");
  sn_pin_release(box_pin);
  sn_pin_release(answer_pin);
  return ok;
}

static bool run(sn_runtime *runtime, sn_model *finder, sn_model *reader) {
  static frame frames[FRAMES];
  for (int i = 0; i < FRAMES; i++) {
    expose(&frames[i], i);
    submit(runtime, finder, reader, &frames[i]);
  }
  bool ok = true;
  for (int i = 0; i < FRAMES; i++) {
    const bool finished = sn_fence_wait(frames[i].done, SN_FOREVER) == SN_OK;
    if (!finished) fprintf(stderr, "find_and_read: %s\n", sn_fence_message(frames[i].done));
    ok = finished && check(&frames[i], i) && ok;
    sn_tensor_release(frames[i].boxes);
    sn_tensor_release(frames[i].answers);
    sn_fence_release(frames[i].done);
  }
  return ok;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: find_and_read tools/examples/card_finder.onnx tools/digits\n");
    return 2;
  }
  if (!read_digits(argv[2], "held_out.csv", FRAMES * MOST_CARDS, &digits)) return 1;

  char path[MAX_PATH];
  snprintf(path, sizeof path, "%s/digits.onnx", argv[2]);
  sn_error error = {SN_OK};
  sn_runtime *runtime = sn_runtime_create(NULL, &error);
  sn_model *finder = runtime ? sn_model_load(runtime, argv[1], NULL, &error) : NULL;
  sn_model *reader = finder ? sn_model_load(runtime, path, NULL, &error) : NULL;
  const bool ok = reader && run(runtime, finder, reader);
  if (error.code != SN_OK) fprintf(stderr, "find_and_read: %s\n", error.message);
  sn_model_release(finder);
  sn_model_release(reader);
  sn_runtime_destroy(runtime);
  return ok ? 0 : 1;
}
