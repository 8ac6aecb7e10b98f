/* runner RUNTIME [MODEL]: runs a Relax executable on the input files of the working folder. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tvm/ffi/c_api.h>

enum { REFUSED = 10, MOST_AXES = 32, MOST_INPUTS = 1024, POOLED_ALLOCATOR = 2, MOST_TIMED = 9 };
static const double MOST_TIMED_MS = 500;
/* By DLPack's code of a type. */
static const char *KINDS[] = {"int", "uint", "float", "", "", "", "bool"};
static const DLDevice CPU = {kDLCPU, 0};
static DLDevice device;
static int outputs_written;

static void fail(const char *what) {
  perror(what);
  exit(1);
}

static FILE *open_file(const char *kind, int number, const char *suffix, const char *mode) {
  char name[64];
  snprintf(name, sizeof name, "%s-%d.%s", kind, number, suffix);
  return fopen(name, mode);
}

static TVMFFIAny call(TVMFFIAny function, TVMFFIAny *arguments, int count) {
  TVMFFIAny result = {0};
  if (TVMFFIFunctionCall(function.v_obj, arguments, count, &result)) {
    TVMFFIObjectHandle error;
    TVMFFIErrorMoveFromRaised(&error);
    TVMFFIErrorCell *cell = (TVMFFIErrorCell *)((TVMFFIObject *)error + 1);
    printf("%.*s: ", (int)cell->kind.size, cell->kind.data);
    for (size_t i = 0; i < cell->message.size; i++)
      putchar(cell->message.data[i] == '\n' ? ' ' : cell->message.data[i]);
    exit(REFUSED);
  }
  return result;
}

static TVMFFIAny global(const char *name) {
  TVMFFIByteArray text = {name, strlen(name)};
  TVMFFIAny function = {.type_index = kTVMFFIFunction};
  if (TVMFFIFunctionGetGlobal(&text, (TVMFFIObjectHandle *)&function.v_obj) || !function.v_obj)
    fail(name);
  return function;
}

static TVMFFIAny number(int64_t value) {
  return (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = value};
}

static TVMFFIAny text(const char *value) {
  return (TVMFFIAny){.type_index = kTVMFFIRawStr, .v_c_str = value};
}

static TVMFFIAny pointer(void *value) {
  return (TVMFFIAny){.type_index = kTVMFFIOpaquePtr, .v_ptr = value};
}

static TVMFFIAny method(TVMFFIAny module, const char *name) {
  TVMFFIAny arguments[] = {module, text(name), {.type_index = kTVMFFIBool, .v_int64 = 1}};
  return call(global("ffi.ModuleGetFunction"), arguments, 3);
}

static size_t bytes_of(int rank, const int64_t *shape, DLDataType type) {
  size_t size = (type.bits + 7) / 8;
  for (int axis = 0; axis < rank; axis++) size *= shape[axis];
  return size;
}

static int read_input(int index, TVMFFIAny *tensor) {
  FILE *form = open_file("input", index, "txt", "r"), *file = open_file("input", index, "bin", "rb");
  if (!form) return 0;
  char kind[16];
  int bits = 8, rank = 0;
  long long size;
  int64_t shape[MOST_AXES];
  TVMFFIAny sizes[MOST_AXES];
  if (!file || fscanf(form, "%15[a-z]", kind) != 1) fail("an input");
  if (strcmp(kind, "bool") && fscanf(form, "%d", &bits) != 1) fail("an input's type");
  for (; rank < MOST_AXES && fscanf(form, "%lld", &size) == 1; rank++)
    sizes[rank] = number(shape[rank] = size);
  DLDataType type = {0, bits, 1};
  while (type.code < kDLBool && strcmp(KINDS[type.code], kind)) type.code++;

  size_t length = bytes_of(rank, shape, type);
  void *values = malloc(length + 1);
  if (!values || fread(values, 1, length, file) != length) fail("an input's values");
  TVMFFIAny empty[] = {call(global("ffi.Shape"), sizes, rank),
                       {.type_index = kTVMFFIDataType, .v_dtype = type},
                       {.type_index = kTVMFFIDevice, .v_device = device},
                       {0}};
  *tensor = call(global("runtime.TVMTensorAllocWithScope"), empty, 4);
  TVMFFIAny copy[] = {*tensor, pointer(values), number(length)};
  call(global("runtime.TVMTensorCopyFromBytes"), copy, 3);
  free(values);
  fclose(form);
  fclose(file);
  return 1;
}

static void write_array(int rank, const int64_t *shape, DLDataType type, const void *values) {
  FILE *form = open_file("output", outputs_written, "txt", "w");
  FILE *file = open_file("output", outputs_written++, "bin", "wb");
  if (!form || !file || type.code > kDLBool) fail("an output");
  fputs(KINDS[type.code], form);
  if (type.code != kDLBool) fprintf(form, "%d", type.bits);
  for (int axis = 0; axis < rank; axis++) fprintf(form, " %lld", (long long)shape[axis]);
  size_t length = bytes_of(rank, shape, type);
  if (fwrite(values, 1, length, file) != length || fclose(file) || fclose(form)) fail("an output");
}

/* Relax returns a tensor, a tuple, or for Shape and the like a value that is no tensor. */
static void write_outputs(TVMFFIAny value) {
  const DLDataType int64 = {kDLInt, 64, 1};
  if (value.type_index == kTVMFFITensor) {
    DLTensor *tensor = (DLTensor *)(value.v_obj + 1);
    size_t length = bytes_of(tensor->ndim, tensor->shape, tensor->dtype);
    void *values = malloc(length + 1);
    if (!values) fail("an output's values");
    TVMFFIAny copy[] = {value, pointer(values), number(length)};
    call(global("runtime.TVMTensorCopyToBytes"), copy, 3);
    write_array(tensor->ndim, tensor->shape, tensor->dtype, values);
    free(values);
  } else if (value.type_index == kTVMFFIArray) {
    int64_t count = call(global("ffi.ArraySize"), &value, 1).v_int64;
    for (int64_t index = 0; index < count; index++) {
      TVMFFIAny arguments[] = {value, number(index)};
      write_outputs(call(global("ffi.ArrayGetItem"), arguments, 2));
    }
  } else if (value.type_index == kTVMFFIShape) {
    TVMFFIShapeCell *shape = (TVMFFIShapeCell *)(value.v_obj + 1);
    int64_t length = shape->size;
    write_array(1, &length, int64, shape->data);
  } else if (value.type_index == kTVMFFIInt) {
    write_array(0, NULL, int64, &value.v_int64);
  } else if (value.type_index == kTVMFFIFloat) {
    write_array(0, NULL, (DLDataType){kDLFloat, 64, 1}, &value.v_float64);
  } else if (value.type_index == kTVMFFIBool) {
    write_array(0, NULL, (DLDataType){kDLBool, 8, 1}, &value.v_int64);
  } else {
    fail("an output that is no array");
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* The run that gave the outputs was the warm-up. */
static void time_runs(TVMFFIAny model, TVMFFIAny *inputs, int count) {
  FILE *times = fopen("milliseconds.txt", "w");
  if (!times) fail("milliseconds.txt");
  TVMFFIAny stream[] = {{.type_index = kTVMFFIDevice, .v_device = device}, number(0)};
  double began = milliseconds();
  for (int run = 0; run < 3 || (run < MOST_TIMED && milliseconds() - began < MOST_TIMED_MS); run++) {
    double start = milliseconds();
    TVMFFIAny result = call(model, inputs, count);
    if (device.device_type != kDLCPU) call(global("runtime.Device_StreamSync"), stream, 2);
    fprintf(times, "%f\n", milliseconds() - start);
    if (result.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(result.v_obj);
  }
  fclose(times);
}

int main(int count, char **words) {
  if (!dlopen(words[1], RTLD_NOW | RTLD_GLOBAL)) {
    puts(dlerror());
    return 1;
  }
  if (count < 3) return 0;
  const char *target = getenv("OPMATRIX_TARGET"), *is_timed = getenv("OPMATRIX_TIMED");
  device = target && !strcmp(target, "mali") ? (DLDevice){kDLOpenCL, 0} : CPU;
  static TVMFFIAny inputs[MOST_INPUTS];
  int fed = 0;
  while (fed < MOST_INPUTS && read_input(fed, &inputs[fed])) fed++;

  /* We linked it, so a symbol that this device lacks is no fault of TVM's. */
  if (!dlopen(words[2], RTLD_NOW)) {
    puts(dlerror());
    return 1;
  }
  FILE *mark = fopen("running", "w");
  if (!mark || fclose(mark)) fail("running");
  TVMFFIAny path = text(words[2]), library = call(global("ffi.ModuleLoadFromFile"), &path, 1);
  TVMFFIAny machine = call(method(library, "vm_load_executable"), NULL, 0);
  TVMFFIAny places[] = {number(device.device_type), number(0), number(POOLED_ALLOCATOR),
                        number(kDLCPU),             number(0), number(POOLED_ALLOCATOR)};
  call(method(machine, "vm_initialization"), places, device.device_type == kDLCPU ? 3 : 6);
  TVMFFIAny model = method(machine, "main");
  write_outputs(call(model, inputs, fed));
  if (is_timed && *is_timed) time_runs(model, inputs, fed);
  fflush(NULL);
  _Exit(0);
}
