// What the SDK's own files, and the code that `toolyard build` generates, share.
#include "toolyard.h"

#ifdef __wasm__
// So that a tool named like a libc function is the compiler's error, and not a broken module.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#endif

char *toolyard_allocate(size_t size);
const char *toolyard_failure_message(void);
void toolyard_end_call(void);

extern const char toolyard_listing[];
void toolyard_dispatch(void);
bool toolyard_is_called(const char *tool);

char *toolyard_argument_string(const char *name);
int64_t toolyard_argument_integer(const char *name);
double toolyard_argument_number(const char *name);
bool toolyard_argument_boolean(const char *name);

void toolyard_return_string(const char *value);
void toolyard_return_integer(int64_t value);
void toolyard_return_number(double value);
void toolyard_return_boolean(bool value);
