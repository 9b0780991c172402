"""obp's learners: each one's scores for some contexts, and its CPU seconds of training."""

import json
import os
import sys
import time

os.environ["TQDM_DISABLE"] = "1"

import pandas as pd
from obp.policy import IPWLearner, NNPolicyLearner

log, everyone = map(pd.read_parquet, sys.argv[1:3])
items, context = log["item"].nunique(), log.filter(like="x_").to_numpy()
feedback = {
    "context": context,
    "action": log["item"].to_numpy() - 1,
    "reward": log["reward"].to_numpy(),
    "pscore": log["propensity"].to_numpy(),
}
networks = [
    NNPolicyLearner(items, dim_context=context.shape[1], off_policy_objective=name, random_state=0)
    for name in sys.argv[3:]
]
results = []
for learner in (IPWLearner(items), *networks):
    start = time.process_time()
    learner.fit(**feedback)
    seconds = time.process_time() - start
    results.append((learner.predict(everyone.filter(like="x_").to_numpy()).tolist(), seconds))
print(json.dumps(results))
