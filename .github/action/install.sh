#!/usr/bin/env bash
# Install the action's own copy of kprobe into the job's Python, beside the torch that is there.
set -euo pipefail

if ! python -m pip show --quiet torch 2>/dev/null && ! command -v nvidia-smi >/dev/null; then
    # The default build brings gigabytes of CUDA libraries, of no use without a GPU.
    python -m pip install --quiet torch --index-url https://download.pytorch.org/whl/cpu ||
        echo "No CPU build of torch could be had, so the default one is used."
fi
python -m pip install --quiet "$GITHUB_ACTION_PATH"
