"""The fork server's process. It sees no case, answer or token, so a worker forked from it inherits none."""

import gc
import os
import shutil
import socket
import sys

import torch._dynamo
import torch.utils.cpp_extension  # noqa: F401

from kprobe.forkserver.sanitized import become_sanitizer
from kprobe.forkserver.supervisor import Supervisor
from kprobe.judge.confined import serve as serve_confined_judge
from kprobe.judge.server import serve as serve_judge
from kprobe.worker.server import serve as serve_worker

gc.freeze()  # a collection in a child would otherwise copy every page of these imports
requests = socket.socket(fileno=int(sys.argv[1]))
judges = {"judge": serve_judge, "confined judge": serve_confined_judge}
Supervisor(requests, {**judges, "worker": serve_worker, "sanitized": become_sanitizer}).run()
shutil.rmtree(sys.argv[2], ignore_errors=True)  # its owner may have been killed
os._exit(0)
