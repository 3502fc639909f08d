"""A stand-in for `fuzz_worker`, apart from the tests so that a new process need not import them."""


def serve_and_crash(connection, *_):
    """Ends at seed 1, and at seed 2 once it has told of a fault, as after an illegal access."""
    while True:
        connection.send(("ready", None))
        seed = connection.recv()
        if seed == 2:
            connection.send(("failed", "CUDA error"))
        if seed in (1, 2):
            return
