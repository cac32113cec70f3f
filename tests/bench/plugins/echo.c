#include "toolyard.h"

/// Returns the text that it is given.
READ_ONLY_TOOL const char *echo(const char *text) { return text; }
