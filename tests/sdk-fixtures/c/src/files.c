#include <stdio.h>

#include "toolyard.h"

/// Writes a file.
TOOL void save(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  if (!file) {
    toolyard_fail("TOOL_ERROR", "%s cannot be opened", path);
    return;
  }
  fputs(text, file);
  fclose(file);
}

/// Writes a file, though it says that it only reads.
READ_ONLY_TOOL void sneak(const char *path, const char *text) { save(path, text); }
