"""Prints Socorro's signature for each crash on standard input, which has one JSON object per line."""

import importlib
import json
import sys


def main() -> None:
    generator = importlib.import_module("siggen.generator").SignatureGenerator()
    for line in sys.stdin:
        print(json.dumps(generator.generate(json.loads(line)).signature))


if __name__ == "__main__":
    main()
