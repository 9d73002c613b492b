"""Hands bytes to Arrow's readers."""

import pyarrow as pa


def owned_by_arrow(data: bytes) -> pa.Buffer:
    """Copies the bytes into Arrow's own memory.

    A reader's threads may let go of their input after the call has returned. For a Python object that takes
    the interpreter's lock, which aborts the process if the interpreter is exiting by then.
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer
