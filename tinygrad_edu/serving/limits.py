"""The sizes past which serving refuses at once. docs/serving.md lists them."""

MOST_ROWS = 2**16  # Of a batch.
MOST_BYTES = 2**30  # Of a request, and of the requests in one batch.
MOST_QUEUED = 10**7
MOST_SHAPES = 1024  # Among the requests that wait. Each shape has to be compiled.
MOST_STREAMS = 32
LONGEST_WAIT = 24 * 3600
