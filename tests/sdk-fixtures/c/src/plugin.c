#include <stdio.h>
#include <stdlib.h>

#include "toolyard.h"

/// Returns the "text" that it is given,
/// as it is.
READ_ONLY_TOOL const char *echo(const char *text) { return text; }

/**
 * Adds two numbers.
 */
READ_ONLY_TOOL int64_t add(int64_t a, OPTIONAL int b) { return a + b; }

/// Halves a number.
READ_ONLY_TOOL double halve(double number) { return number / 2; }

/// Negates.
READ_ONLY_TOOL bool negate(bool flag) { return !flag; }

/// Shows what was left out.
READ_ONLY_TOOL const char *defaults(OPTIONAL const char *text,
                                    OPTIONAL double number,
                                    OPTIONAL bool flag) {
  return toolyard_format("%s %g %d", text ? text : "NULL", number, flag);
}

/// Says who calls.
READ_ONLY_TOOL const char *whoami(void) { return toolyard_caller(); }

/// Reads a setting.
READ_ONLY_TOOL const char *setting(const char *key) {
  const char *value = toolyard_config(key);
  return value ? value : toolyard_fail("NOT_FOUND", "there is no setting `%s`", key);
}

/// Reports progress, and prints.
READ_ONLY_TOOL void work(void) {
  toolyard_progress(1, 2);
  printf("half way");
}

/// Needs approval.
APPROVAL_TOOL void launch(void) {}

/// Crashes.
TOOL void crash(void) { abort(); }

/*
/// Is commented out.
TOOL void hidden(void) {}
*/

// TOOL void also_hidden(void) {}
