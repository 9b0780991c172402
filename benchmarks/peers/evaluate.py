"""The peers' side of `speed.py`: point estimates only, from a sorted log, with no checks."""

import json
import sys

import pandas as pd

SLOTS = 8


def obp(log, policies):
    from obp.ope import SlateIndependentIPS, SlateRewardInteractionIPS, SlateStandardIPS

    def forms(column):
        marginal = log[column].to_numpy()
        prefix = marginal.reshape(-1, SLOTS).cumprod(axis=1)
        return {
            "": prefix[:, -1].repeat(SLOTS),
            "_cascade": prefix.ravel(),
            "_item_position": marginal,
        }

    estimators = {
        "ips": (SlateStandardIPS(len_list=SLOTS), ""),
        "rips": (SlateRewardInteractionIPS(len_list=SLOTS), "_cascade"),
        "slot-ips": (SlateIndependentIPS(len_list=SLOTS), "_item_position"),
    }
    shared = {
        "slate_id": log["request"].to_numpy(),
        "reward": log["reward"].to_numpy(),
        "position": log["slot"].to_numpy() - 1,
    }
    logged = forms("propensity")
    for policy in policies:
        new = forms(policy)
        yield {
            name: estimator.estimate_policy_value(
                **shared,
                **{f"pscore{form}": logged[form], f"evaluation_policy_pscore{form}": new[form]},
            )
            for name, (estimator, form) in estimators.items()
        }


def vw(log, policies):
    from estimators.bandits import ips, snips
    from estimators.slates import pseudo_inverse

    def forms(column):
        slates = log[column].to_numpy().reshape(-1, SLOTS)
        return slates.tolist(), slates.prod(axis=1).tolist()

    rewards = log["reward"].to_numpy().reshape(-1, SLOTS).sum(axis=1).tolist()
    logged = forms("propensity")
    for policy in policies:
        plain, normalised, pi = ips.Estimator(), snips.Estimator(), pseudo_inverse.Estimator()
        for old, old_slate, new, new_slate, reward in zip(
            *logged, *forms(policy), rewards, strict=True
        ):
            plain.add_example(old_slate, reward, new_slate)
            normalised.add_example(old_slate, reward, new_slate)
            pi.add_example(old, reward, new)
        yield {"ips": plain.get(), "snips": normalised.get(), "pi": pi.get()}


if __name__ == "__main__":
    peer, path = sys.argv[1:]
    log = pd.read_parquet(path)
    policies = [column for column in log if column.startswith("p_")]
    values = {"obp": obp, "vw-estimators": vw}[peer](log, policies)
    print(json.dumps(dict(zip(policies, values, strict=True))))
