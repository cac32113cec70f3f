// Write Toolyard plugins as ordinary C functions.
//
// A tool is a function under src/ that starts with one of the three markers below and has a doc
// comment, which is its description. Its parameters and its result are `const char *`, `int`,
// `int64_t`, `double` or `bool`, and the result may be `void`. Files are plain <stdio.h>.
#ifndef TOOLYARD_H
#define TOOLYARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// A tool that may write.
#define TOOL
/// A tool that the host refuses every write.
#define READ_ONLY_TOOL
/// A tool that may write, once each call is approved.
#define APPROVAL_TOOL
/// A parameter that may be left out, and is then NULL, 0 or false.
#define OPTIONAL

/// Formats like printf. The text is freed when the call ends.
const char *toolyard_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/// Makes the call fail, whatever the tool then returns. It returns NULL, for `return toolyard_fail(...)`.
const char *toolyard_fail(const char *code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/// The code that was given to toolyard_fail in this call, or NULL.
const char *toolyard_failure(void);

/// The caller's user id, or NULL for an anonymous caller. In a native test it is "local".
const char *toolyard_caller(void);

/// The string with this key in the plugin's `config` table, or NULL, as always in a native test.
const char *toolyard_config(const char *key);

/// Tells the client how far the call has come, if it wants to know.
void toolyard_progress(double done, double total);

#endif
