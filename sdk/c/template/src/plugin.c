#include "toolyard.h"

/// Greets someone by name.
READ_ONLY_TOOL const char *greet(const char *name) {
  return toolyard_format("Hello, %s!", name);
}
