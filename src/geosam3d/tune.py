import os

O = {k: float(v) for k, v in (x.split("=") for x in os.environ.get("T", "").split(",") if x)}


def P(n, d):
    return O.get(n, d)
