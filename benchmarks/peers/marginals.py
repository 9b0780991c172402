"""obp's side of `rankings.py`: the marginals of items 0, 1 and 2 in the first three slots."""

import json
import sys
import time

import numpy as np
from obp.dataset import SyntheticSlateBanditDataset

if __name__ == "__main__":
    scores = np.array([json.loads(sys.argv[1])])
    world = SyntheticSlateBanditDataset(n_unique_action=scores.size, len_list=3)
    start = time.perf_counter()
    _, marginals, _ = world.obtain_pscore_given_evaluation_policy_logit(np.arange(3), scores)
    print(json.dumps({"seconds": time.perf_counter() - start, "marginals": marginals.tolist()}))
