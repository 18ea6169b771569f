/* tare/vision.h for C99 and later. Link libtare_vision. See docs/vision.md. */
#ifndef TARE_VISION_C_API_H
#define TARE_VISION_C_API_H

#include "tare/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-identifier-naming) */

typedef enum tare_pixels {
  TARE_RGB = 0,
  TARE_BGR = 1,
  TARE_RGBA = 2,
  TARE_BGRA = 3,
  TARE_GREY = 4,
  TARE_NV12 = 5, /* BT.601, from 16 to 235; its planes follow one another with no gap */
  TARE_I420 = 6
} tare_pixels;

typedef struct tare_frame {
  void* data;
  tare_pixels format;
  int width;
  int height;
  int stride;         /* bytes from row to row; 0: rows have no padding */
  int source;         /* which stream, from 0 */
  tare_device memory; /* TARE_CUDA: on the models' GPU, with all writes to it ended */
} tare_frame;

/* Places are in the frame's pixels. */
typedef struct tare_object {
  int left;
  int top;
  int width;
  int height;
  int class_id;
  float score;
  int64_t track_id; /* 0: none */
  const char* label;
  int model;              /* the gie-unique-id of what found it */
  int parent;             /* the object in which it was found, from 1; or 0 */
  const float* keypoints; /* x, y and a score for each */
  size_t keypoint_count;
  const float* rotated; /* NULL, or the centre, the size and the angle in radians */
} tare_object;

/* Zeros and NULLs give the defaults. */
typedef struct tare_pipeline_options {
  const char* const* models; /* nvinfer's configs, or Ultralytics' exports, in the order they run */
  size_t model_count;
  const char* const* overrides; /* "key=value", for the first model's config */
  size_t override_count;
  const char* target;
  int threads;
  int sources;
  int64_t budget;
  int exclusive;                /* nothing else in the process uses CUDA */
  int track;                    /* the first model's objects */
  int draw;                     /* tare_pipeline_draw() will be called: count its fonts */
  const char* tracker_config;   /* DeepStream's YAML; implies `track` */
  const char* analytics_config; /* nvdsanalytics'; lines and directions imply `track` */
  const char* program;          /* the tare command */
  void (*on_warning)(const char* text, void* user);
  void* user;
} tare_pipeline_options;

typedef struct tare_pipeline tare_pipeline;
typedef struct tare_tracker tare_tracker;

/* Why this thread's latest call of this header that failed did so. */
const char* tare_vision_last_error(void);

/* Models, a tracker after the first, and analytics. Use it from one thread at a time. */
tare_status tare_pipeline_open(const tare_pipeline_options* options, tare_pipeline** pipeline);
void tare_pipeline_free(tare_pipeline* pipeline); /* NULL is ignored */
tare_ledger tare_pipeline_ledger(const tare_pipeline* pipeline);

/* Each frame is the next of its source. */
tare_status tare_pipeline_run(tare_pipeline* pipeline, const tare_frame* frames, size_t count);

/* These are about frame `index` of the latest run. What they give is valid until the next run. */
tare_status tare_pipeline_objects(tare_pipeline* pipeline, size_t index,
                                  const tare_object** objects, size_t* count);
/* All that was found, as JSON: classes, analytics and the shapes of masks and tensors too. */
tare_status tare_pipeline_record(tare_pipeline* pipeline, size_t index, const char** json);
/* `object` counts from 1, and 0 is the whole frame. A mask has a class for each pixel, or 255. */
tare_status tare_pipeline_mask(tare_pipeline* pipeline, size_t index, size_t object, size_t mask,
                               const uint8_t** classes, int* width, int* height);
tare_status tare_pipeline_tensor(tare_pipeline* pipeline, size_t index, size_t object,
                                 size_t tensor, const void** data, size_t* bytes);
/* On any frame in the host's memory, which may have another size. */
tare_status tare_pipeline_draw(tare_pipeline* pipeline, size_t index, const tare_frame* frame);

/* A tracker alone, for one stream of the caller's own detections. `config` may be NULL. */
tare_status tare_tracker_create(const char* config,
                                void (*on_warning)(const char* text, void* user), void* user,
                                tare_tracker** tracker);
void tare_tracker_free(tare_tracker* tracker); /* NULL is ignored */
/* Once for each frame. Reads each object's box, class and score, and sets its track_id. */
tare_status tare_tracker_update(tare_tracker* tracker, tare_object* objects, size_t count);

/* NOLINTEND(readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
