"""The engine that offline and online share: columns in, columns out, with no store, network or clock.

Each folder uses only those above it in this list.

    jit          declares, compiles and caches the Numba kernels
    resources    threads and memory
    columns      typed columns, and how to hash, group, sort and pack their rows
    specs        the frozen definitions that the engine runs
    operators    the functions that expressions may call
    execution    runs expressions and scenes, and lays out tensors
    intake       turns raw values into typed rows
    aggregation  computes windowed aggregates and table lookups
    formats      the bytes of the archive, the stage logs and the state folder
    joins        joins wins, impressions and labels into samples
"""
