"""Inquest's agent for Python. It runs in the sandbox, under the project's own interpreter and packages.

It does two things for the search, which lives outside this process. `survey` turns the project's tests,
documents and signatures, and the report itself, into scripts to start from. `execute` runs one test and says
what happened. It uses only the standard library of Python 3.9.
"""
