.PHONY: test
test:
	$(CC) -I.toolyard/sdk .toolyard/sdk/toolyard.c src/*.c tests/test.c -o .toolyard/test
	.toolyard/test
