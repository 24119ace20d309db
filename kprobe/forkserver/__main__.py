"""The fork server's process. It sees no case, answer or token, so a worker forked from it inherits none."""

import gc
import os
import shutil
import socket
import sys

from kprobe.forkserver.supervisor import Entry, Supervisor


def _import_roles() -> dict[str, Entry]:
    import torch._dynamo
    import torch.utils.cpp_extension  # noqa: F401

    from kprobe.forkserver.sanitized import become_sanitizer
    from kprobe.judge.confined import serve as serve_confined_judge
    from kprobe.judge.server import serve as serve_judge
    from kprobe.worker.server import serve as serve_worker

    return {
        "judge": serve_judge,
        "confined judge": serve_confined_judge,
        "worker": serve_worker,
        "sanitized": become_sanitizer,
    }


gc.disable()  # collections would take a seventh of the imports' time, and free next to nothing
roles = _import_roles()
gc.freeze()  # a collection in a child would otherwise copy every page of these imports
gc.enable()
Supervisor(socket.socket(fileno=int(sys.argv[1])), roles).run()
shutil.rmtree(sys.argv[2], ignore_errors=True)  # its owner may have been killed
os._exit(0)
