"""Child processes that start fast, for tests that kill or restrict them."""

import multiprocessing

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["passerby.gallery.gallery", "passerby.gallery.postgres", "passerby.gallery.videos", "pytest"]
)


def start(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments)
    process.start()
    return process
