"""obp's Cascade-DR, from the files to an estimate for each policy. Runs in the peers' Python."""

import json
import sys

import numpy as np
import pandas as pd
from obp.ope import SlateCascadeDoublyRobust, SlateRegressionModel
from sklearn.tree import DecisionTreeRegressor

log_path, candidates_path, depth, *policies = sys.argv[1:]
# The files are in order already, so obp is not charged for a sort or a join.
log, candidates = pd.read_parquet(log_path), pd.read_parquet(candidates_path, columns=policies)
slots = log["slot"].nunique()
items = len(candidates) // len(log)
action, reward = log["item"].to_numpy(), log["reward"].to_numpy()
context = log.filter(like="x_").to_numpy()[::slots]


def prefixes(chances):
    return chances.reshape(-1, slots).cumprod(axis=1).ravel()


def estimate(chances):
    shared = {
        "action": action,
        "reward": reward,
        "pscore_cascade": prefixes(log["propensity"].to_numpy()),
        "evaluation_policy_pscore_cascade": prefixes(chances[np.arange(len(log)) * items + action]),
        "evaluation_policy_action_dist": chances,
    }
    tree = DecisionTreeRegressor(max_depth=int(depth), random_state=0)
    q_hat = SlateRegressionModel(tree, slots, items).fit_predict(context=context, **shared)
    return SlateCascadeDoublyRobust(slots, items).estimate_policy_value(
        slate_id=log["request"].to_numpy(), position=log["slot"].to_numpy(), q_hat=q_hat, **shared
    )


print(json.dumps([estimate(candidates[name].to_numpy()) for name in policies]))
