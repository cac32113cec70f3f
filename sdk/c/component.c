// The plugin's exports. The host has validated all JSON that arrives here, so it is only walked.
#include "component.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

static const char *called, *arguments, *returned;

/// Copies a string that the host handed over, and frees it.
static char *take(plugin_string_t *string) {
  char *text = toolyard_allocate(string->len + 1);
  memcpy(text, string->ptr, string->len);
  text[string->len] = 0;
  plugin_string_free(string);
  return text;
}

static const char *past_string(const char *at) {
  for (at++; *at != '"'; at++) at += *at == '\\';
  return at + 1;
}

// Some C libraries measure the whole string in strspn and strchr, which would make a walk quadratic.
static const char *past_space(const char *at) {
  while (*at && (unsigned char)*at <= ' ') at++;
  return at;
}

static unsigned hex4(const char *at) { return (unsigned)strtoul((char[]){at[0], at[1], at[2], at[3], 0}, NULL, 16); }

static char *put_utf8(char *out, unsigned point) {
  int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
  *out++ = (char)((more ? 0xff80 >> more : 0) | point >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
  return out;
}

/// Decodes a JSON string. One that holds a NUL, which C would cut short, gives NULL.
static char *decode(const char *at) {
  char *text = toolyard_allocate((size_t)(past_string(at) - at)), *out = text;
  for (at++; *at != '"'; at++) {
    if (*at != '\\') {
      *out++ = *at;
    } else if (*++at != 'u') {
      const char *letters = "bfnrt", *letter = strchr(letters, *at);
      *out++ = letter ? "\b\f\n\r\t"[letter - letters] : *at;
    } else {
      unsigned point = hex4(at + 1);
      at += 4;
      if (point >> 10 == 0x36) point = 0x10000 + ((point & 0x3ff) << 10) + (hex4(at + 3) & 0x3ff), at += 6;
      if (!point) return NULL;
      out = put_utf8(out, point);
    }
  }
  *out = 0;
  return text;
}

/// Where the value of an object's own member starts, or NULL.
static const char *member(const char *at, const char *name) {
  for (int depth = 0; *at;) {
    if (*at != '"') {
      depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
      at++;
      continue;
    }
    const char *start = at, *key;
    at = past_space(past_string(at));
    if (depth == 1 && *at == ':' && (key = decode(start)) && !strcmp(key, name)) return past_space(at + 1);
  }
  return NULL;
}

bool toolyard_is_called(const char *tool) { return !strcmp(tool, called); }

char *toolyard_argument_string(const char *name) {
  const char *value = member(arguments, name);
  return value ? decode(value) : NULL;
}

double toolyard_argument_number(const char *name) {
  const char *value = member(arguments, name);
  return value ? strtod(value, NULL) : 0;
}

int64_t toolyard_argument_integer(const char *name) {
  const char *value = member(arguments, name);
  char *end;
  int64_t number = value ? strtoll(value, &end, 10) : 0;
  // JSON Schema counts 1e3 and 2.0 as integers.
  return value && strchr(".eE", *end) ? (int64_t)strtod(value, NULL) : number;
}

bool toolyard_argument_boolean(const char *name) {
  const char *value = member(arguments, name);
  return value && *value == 't';
}

void toolyard_return_string(const char *value) { returned = value ? value : ""; }

void toolyard_return_integer(int64_t value) { returned = toolyard_format("%lld", (long long)value); }

void toolyard_return_number(double value) {
  // The fewest digits that read back as the same number.
  for (int digits = 15; digits <= 17 && (digits == 15 || strtod(returned, NULL) != value); digits++)
    returned = toolyard_format("%.*g", digits, value);
}

void toolyard_return_boolean(bool value) { returned = value ? "true" : "false"; }

const char *toolyard_caller(void) {
  plugin_string_t id;
  return toolyard_plugin_context_caller(&id) ? take(&id) : NULL;
}

const char *toolyard_config(const char *key) {
  plugin_string_t table;
  toolyard_plugin_config_get(&table);
  const char *value = member(take(&table), key);
  return value && *value == '"' ? decode(value) : NULL;
}

void toolyard_progress(double done, double total) { toolyard_plugin_context_progress(done, &total, NULL); }

static const char *as_result(const char *text) {
  size_t size = 64;
  for (const char *at = text; *at; at++) size += (unsigned char)*at < ' ' || *at == '"' || *at == '\\' ? 6 : 1;
  char *result = toolyard_allocate(size), *out = stpcpy(result, "{\"content\":[{\"type\":\"text\",\"text\":\"");
  for (; *text; text++) {
    if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') out += sprintf(out, "\\u%04x", *text);
    else *out++ = *text;
  }
  strcpy(out, "\"}]}");
  return result;
}

static bool holds_nul(const char *json) {
  for (; *json; json++)
    if (*json == '\\' && *++json == 'u' && !hex4(json + 1)) return true;
  return false;
}

bool exports_toolyard_plugin_tools_list_tools(plugin_string_t *list, exports_toolyard_plugin_tools_failure_t *failure) {
  (void)failure;
  plugin_string_dup(list, toolyard_listing);
  return true;
}

bool exports_toolyard_plugin_tools_call_tool(plugin_string_t *name, plugin_string_t *json,
                                             exports_toolyard_plugin_tools_reply_t *reply,
                                             exports_toolyard_plugin_tools_failure_t *failure) {
  called = take(name), arguments = take(json), returned = "done";
  if (holds_nul(arguments)) toolyard_fail("INVALID_ARGUMENTS", "an argument holds a NUL, which a C string cannot");
  else toolyard_dispatch();
  bool is_done = !toolyard_failure();
  if (is_done) {
    reply->tag = TOOLYARD_PLUGIN_TYPES_REPLY_DONE;
    plugin_string_dup(&reply->val.done, as_result(returned));
  } else {
    plugin_string_dup(&failure->code, toolyard_failure());
    plugin_string_dup(&failure->message, toolyard_failure_message());
  }
  // What is printed belongs in this call's log, not in the next one's.
  fflush(stdout);
  toolyard_end_call();
  return is_done;
}
