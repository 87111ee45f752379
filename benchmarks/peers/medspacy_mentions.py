"""medspaCy's sentences, matching and context on the texts and terms of a JSON file. Prints megabytes a second."""

import json
import sys
import time
from pathlib import Path

import medspacy
from loguru import logger
from medspacy.ner import TargetRule

logger.remove()
job = json.loads(Path(sys.argv[1]).read_text())
pipeline = medspacy.load()
pipeline.get_pipe("medspacy_target_matcher").add([TargetRule(term, "TERM") for term in job["terms"]])
began = time.perf_counter()
negated = sum(entity._.is_negated for document in pipeline.pipe(job["texts"]) for entity in document.ents)
print(json.dumps(sum(map(len, job["texts"])) / 1e6 / (time.perf_counter() - began)))
