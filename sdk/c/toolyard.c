// The part of the SDK that also builds natively, for tests: a call's memory and its failure.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "component.h"

static struct block {
  struct block *next;
  char bytes[];
} *blocks;

static const char *failure_code, *failure_message;

char *toolyard_allocate(size_t size) {
  struct block *block = malloc(sizeof *block + size);
  if (!block) abort();
  block->next = blocks;
  blocks = block;
  return block->bytes;
}

void toolyard_end_call(void) {
  for (struct block *next; blocks; blocks = next) {
    next = blocks->next;
    free(blocks);
  }
  failure_code = failure_message = NULL;
}

static const char *format_list(const char *format, va_list values) {
  va_list again;
  va_copy(again, values);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (length < 0) abort();
  char *text = toolyard_allocate((size_t)length + 1);
  vsnprintf(text, (size_t)length + 1, format, values);
  return text;
}

const char *toolyard_format(const char *format, ...) {
  va_list values;
  va_start(values, format);
  const char *text = format_list(format, values);
  va_end(values);
  return text;
}

const char *toolyard_fail(const char *code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  failure_message = format_list(format, values);
  va_end(values);
  failure_code = toolyard_format("%s", code);
  return NULL;
}

const char *toolyard_failure(void) { return failure_code; }

const char *toolyard_failure_message(void) { return failure_message; }

#ifndef __wasm__
const char *toolyard_caller(void) { return "local"; }

const char *toolyard_config(const char *key) { return (void)key, NULL; }

void toolyard_progress(double done, double total) { (void)done, (void)total; }
#endif
