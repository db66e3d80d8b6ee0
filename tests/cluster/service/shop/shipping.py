"""Computes shipping costs. Needs a package, an environment variable and a module that only the image has."""

import os

import tariffs

from shop.generated import GRAMS_A_UNIT

CURRENCY = os.environ["SHOP_CURRENCY"]


def cost_per_item(zone: str, weights: list[int]) -> str:
    total = tariffs.rate(zone) * (1 + sum(weights) // GRAMS_A_UNIT)
    return f"{total / len(weights):.2f} {CURRENCY}"
