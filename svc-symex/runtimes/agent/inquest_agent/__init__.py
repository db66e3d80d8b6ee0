"""Inquest's agent for Python. It runs in the sandbox, with the project's interpreter and packages.

The search runs outside this process and uses the agent for two things. `survey` turns the report and the
project's tests, documents and signatures into scripts to start from. `execute` runs one test and returns what
happened. The agent uses only the standard library of Python 3.9.

A "script" is the body of a test, without imports. The "product" is the project's code without its tests and
examples.
"""
