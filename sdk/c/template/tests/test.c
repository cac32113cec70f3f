#include <assert.h>
#include <stdio.h>
#include <string.h>

const char *greet(const char *name);

int main(void) {
  assert(strcmp(greet("Ada"), "Hello, Ada!") == 0);
  puts("ok");
}
