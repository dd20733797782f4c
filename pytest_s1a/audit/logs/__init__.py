"""Reading logs of chat calls. docs/formats.md lists the formats.

entries.py    a file's JSON values, or its rows
envelopes/    where each logger keeps a call's request, its reply and its figures
forms/        the ways to write a request and a reply, each brought to Chat Completions; any may be in any envelope
parsing.py    an envelope's contents as one call
store.py      the calls that were read, so that a later loop over them parses nothing
index.py      which calls repeat or continue one another
reader.py     `read_logs`, which puts these together and gives `LoggedCall`s
"""
