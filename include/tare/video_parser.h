/* Your own decoding of a network's outputs, for tareinfer, `tare app` and `tare run --config`.
 *
 *   TARE_PARSER(my_boxes) { ...; return count; }      cc -shared -fPIC parser.c -o parser.so
 *
 * The config then says custom-lib-path=parser.so and parse-bbox-func-name=my_boxes, or
 * parse-classifier-func-name. The library needs to link nothing of tare's. */
#ifndef TARE_VIDEO_PARSER_H
#define TARE_VIDEO_PARSER_H

#include <stdint.h>

/* One picture's part of an output, without the axis of the batch. Whatever its type in the model,
 * it comes as floats. */
struct TareParserOutput {
  const char* name;
  const float* values;
  const int64_t* dims;
  int rank;
};

struct TareParserInput {
  const struct TareParserOutput* outputs; /* in the model's order */
  int output_count;
  int width; /* of the network's input */
  int height;
  int classes; /* num-detected-classes, or 0 */
};

/* The box is in the pixels of the network's input. A classifier's is not read. */
struct TareParserObject {
  int class_id;
  float score;
  float left;
  float top;
  float width;
  float height;
};

#ifdef __cplusplus
#define TARE_PARSER_LINKAGE extern "C"
#else
#define TARE_PARSER_LINKAGE
#endif

/* Writes at most `capacity` objects and returns their number, or a negative one to fail. The
 * config's thresholds and clustering are applied afterwards. Each element that uses a parser calls
 * it from its own thread. */
#define TARE_PARSER(name)                                                           \
  TARE_PARSER_LINKAGE __attribute__((visibility("default"))) int tare_parse_##name( \
      const struct TareParserInput* input, struct TareParserObject* objects, int capacity)

#endif
