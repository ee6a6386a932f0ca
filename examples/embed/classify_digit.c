// Classifies a small grey image with the model that examples/digits.py saves. It needs no Python.
#include <alnico.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensor_c.h>

static void require(bool holds, const char* what, const char* problem) {
  if (holds) return;
  fprintf(stderr, "classify_digit: %s%s\n", what, problem);
  exit(EXIT_FAILURE);
}

static void check(alnico_status status) { require(status == ALNICO_OK, "", alnico_last_error()); }

// The next number of a PGM file, after any comments, or -1.
static int read_number(FILE* file) {
  int number = -1;
  char mark[2];
  while (fscanf(file, " %1[#]%*[^\n]", mark) == 1) continue;
  return fscanf(file, "%5d", &number) == 1 ? number : -1;
}

// Reads a PGM file, plain or binary, as values from 0 to 1.
static void read_image(const char* path, int width, int height, float* pixels) {
  FILE* file = fopen(path, "rb");
  require(file != NULL, path, " cannot be opened");
  const int kind = getc(file) == 'P' ? getc(file) : EOF;
  require(kind == '2' || kind == '5', path, " is not a PGM image");
  require(read_number(file) == width && read_number(file) == height, path,
          " does not have the size that the model takes");
  const int white = read_number(file);
  getc(file);
  for (int i = 0; i < width * height; ++i) {
    int level = kind == '2' ? read_number(file) : getc(file);
    if (kind == '5' && white > 255) level = level * 256 + getc(file);
    require(!feof(file) || kind == '2', path, " ends early");
    require(level >= 0 && level <= white && white > 0, path, " has a missing or invalid pixel");
    pixels[i] = (float)level / (float)white;
  }
  fclose(file);
}

int main(int argc, char** argv) {
  require(argc == 3, "", "usage: classify_digit MODEL.alnico IMAGE.pgm");
  alnico_executable* model;
  alnico_spec takes, gives;
  check(alnico_load(argv[1], NULL, &model));
  check(alnico_input(model, 0, NULL, &takes));
  check(alnico_output(model, 0, NULL, &gives));
  require(takes.rank == 4 && takes.shape[1] == 1 && gives.rank == 2, argv[1],
          " does not classify grey images");

  const struct halide_type_t float32 = {halide_type_float, 32, 1};
  const int height = (int)takes.shape[2], width = (int)takes.shape[3],
            classes = (int)gives.shape[1];
  Tensor* image = Tensor_createDevice((int[]){1, 1, height, width}, 4, float32, CAFFE);
  Tensor* scores = Tensor_createDevice((int[]){1, classes}, 2, float32, CAFFE);

  // A map gives host memory in the layout that suits the caller, on whichever device the tensor is.
  float* pixels = Tensor_map(image, MAP_TENSOR_WRITE, TENSORFLOW);
  require(pixels && scores, "", alnico_last_error());
  read_image(argv[2], width, height, pixels);
  Tensor_unmap(image, MAP_TENSOR_WRITE, TENSORFLOW, pixels);

  alnico_tensor* input = alnico_tensor_from_mnn(image, CAFFE);
  alnico_tensor* output = alnico_tensor_from_mnn(scores, CAFFE);
  check(alnico_run_into(model, &input, 1, &output, 1));

  float* probabilities = Tensor_map(scores, MAP_TENSOR_READ, CAFFE);
  require(probabilities != NULL, "", alnico_last_error());
  int best = 0;
  for (int digit = 1; digit < classes; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("%d (%.1f%%)\n", best, 100 * probabilities[best]);
  Tensor_unmap(scores, MAP_TENSOR_READ, CAFFE, probabilities);

  alnico_tensor_release(output);
  alnico_tensor_release(input);
  Tensor_destroy(scores);
  Tensor_destroy(image);
  alnico_executable_release(model);
  return EXIT_SUCCESS;
}
