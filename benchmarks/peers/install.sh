#!/usr/bin/env bash
# Installs the peers apart from phenoweave, and apart from each other where their requirements clash.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=${BENCHMARK_WORK:-$root/benchmarks/work}
for name in main spacy tab; do python3 -m venv "$work/peers-$name"; done
"$work/peers-main/bin/pip" install -c "$root/constraints.txt" torch es-aces cmfrec scikit-learn matplotlib tqdm pillow nltk requests
# ClustPy asks for torchvision, which would bring a CUDA build of torch; an empty package is enough.
"$work/peers-main/bin/pip" install --no-deps clustpy
"$work/peers-spacy/bin/pip" install medspacy 'numpy<2'
"$work/peers-tab/bin/pip" install meds-tab
