/* portrait < photo.ppm > out.ppm: if the photo shows a face, turns all but the person grey. */
#include <stdio.h>
#include <stdlib.h>

#include "faces.h"
#include "selfie.h"

typedef struct { size_t width, height; unsigned char *rgb; } Photo;

static void fail(const char *message) {
  fprintf(stderr, "portrait: %s\n", message);
  exit(1);
}

/* The next number of a PPM header, which may follow comments. */
static size_t read_number(void) {
  size_t number;
  for (char mark[2]; scanf(" %1[#]", mark) == 1;)
    if (scanf("%*[^\n]") == EOF) break;
  return scanf("%5zu", &number) == 1 ? number : 0;
}

static Photo read_photo(void) {
  Photo photo = {0};
  if (getchar() == 'P' && getchar() == '6') photo.width = read_number(), photo.height = read_number();
  size_t pixels = photo.width * photo.height;
  if (!pixels || read_number() != 255 || getchar() == EOF) fail("the input is no binary PPM of 8 bits a channel");
  if (!(photo.rgb = malloc(3 * pixels)) || fread(photo.rgb, 3, pixels, stdin) != pixels) fail("the photo is cut short");
  return photo;
}

int main(void) {
  Photo photo = read_photo();
  const int64_t dims[] = {(int64_t)photo.height, (int64_t)photo.width, 3};
  modelc_tensor input = {photo.rgb, 3 * photo.width * photo.height, dims, 3, MODELC_U8, MODELC_HOST};

  modelc_session *faces, *selfie;
  if (faces_create(NULL, &faces)) fail(faces_error(NULL));
  modelc_options on_the_same_workers = {.size = sizeof(modelc_options), .share_with = faces};
  if (selfie_create(&on_the_same_workers, &selfie)) fail(selfie_error(NULL));

  /* The second output has a logit for each place where a face could be. */
  modelc_tensor found[FACES_OUTPUT_COUNT] = {0}, mask = {0};
  if (faces_run(faces, 0, &input, found)) fail(faces_error(faces));
  int has_face = 0;
  for (int i = 0; i < FACES_OUTPUT1_ELEMENTS; i++) has_face |= ((FACES_OUTPUT1_TYPE *)found[1].data)[i] > 0;
  if (!has_face) fail("the photo shows no face");

  if (selfie_run(selfie, 0, &input, &mask)) fail(selfie_error(selfie));
  size_t height = (size_t)mask.dims[1], width = (size_t)mask.dims[2];
  printf("P6\n%zu %zu\n255\n", photo.width, photo.height);
  for (size_t i = 0; i < photo.width * photo.height; i++) {
    size_t y = i / photo.width * height / photo.height, x = i % photo.width * width / photo.width;
    const unsigned char *rgb = photo.rgb + 3 * i;
    float person = ((SELFIE_OUTPUT0_TYPE *)mask.data)[y * width + x], grey = (rgb[0] + rgb[1] + rgb[2]) / 3.0f;
    for (int channel = 0; channel < 3; channel++) putchar((int)(grey + person * (rgb[channel] - grey) + 0.5f));
  }

  faces_destroy(faces);
  selfie_destroy(selfie);
  free(photo.rgb);
  if (fflush(stdout)) fail("cannot write the result");
}
